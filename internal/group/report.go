package group

import (
	"fmt"
	"slices"
)

// report is what a rank says on SIGQUIT: what it waits for, and its unmatched messages.
func (o *office) report() []string {
	const most = 16
	var unmatched []string
	for _, each := range o.node.Objects() {
		if g, ok := each.(*object); ok && g.gate.open.Load() {
			unmatched = (*Group)(g).unmatched(unmatched, most)
		}
	}
	slices.Sort(unmatched)
	return append(o.node.Waits(), unmatched...)
}

// unmatched describes posted receives and unanswered sends, until there are so many lines.
func (g *Group) unmatched(lines []string, most int) []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	describe := func(what string, e envelope) {
		peer, tag := "any rank", "any tag"
		if e.peer != AnySource {
			peer = fmt.Sprint("world rank ", g.World(int(e.peer)))
		}
		if e.tag != AnyTag {
			tag = fmt.Sprint("tag ", e.tag)
		}
		lines = append(lines, fmt.Sprintf("has an unmatched %s %s, with %s", what, peer, tag))
	}
	for t := g.box(0).receives.head; t != nil && len(lines) < most; t = t.links[0].next {
		describe("receive from", t.envelope)
	}
	for _, t := range g.moving {
		if t.sending && t.flags&flagCollective == 0 && len(lines) < most {
			describe("send to", t.envelope)
		}
	}
	return lines
}
