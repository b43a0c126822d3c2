package message

import "fmt"

// Unmatched describes posted receives and unanswered sends, until there are so many lines.
func (m *Matcher) Unmatched(lines []string, most int) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	describe := func(what string, e envelope) {
		peer, tag := "any rank", "any tag"
		if e.peer != AnySource {
			peer = fmt.Sprint("world rank ", m.g.World(int(e.peer)))
		}
		if e.tag != AnyTag {
			tag = fmt.Sprint("tag ", e.tag)
		}
		lines = append(lines, fmt.Sprintf("has an unmatched %s %s, with %s", what, peer, tag))
	}
	for t := m.box(0).receives.head; t != nil && len(lines) < most; t = t.links[0].next {
		describe("receive from", t.envelope)
	}
	for _, t := range m.moving {
		if t.sending && t.flags&flagCollective == 0 && len(lines) < most {
			describe("send to", t.envelope)
		}
	}
	return lines
}
