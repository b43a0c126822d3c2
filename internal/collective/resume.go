package collective

import (
	"errors"

	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/internal/transport"
)

// A non-blocking collective runs the algorithm of the blocking one. Where that would wait it is suspended: it leaves
// the schedule, as after a failure. Later it runs again from the start, and a log answers the steps that it has taken.
// That works since an algorithm is a function of its input and of what it receives.
type stepLog struct {
	waits bool // this run may wait, and so is the last

	begun   bool
	results []message.Incoming
	data    []byte
	sent    int // how many of the next steps have sent their messages
	at      int // this run's place in results
	read    int // and in data

	// Why the last run was suspended: for a message or a token from a rank, or else for a step that only a run which waits can take.
	from   int
	tokens *tokens
}

var errSuspended = errors.New("the collective is suspended")

func (l *stepLog) clear() {
	l.begun, l.results, l.data, l.sent = false, l.results[:0], l.data[:0], 0
}

// rewind begins a run, and reports whether there was an earlier one.
func (l *stepLog) rewind() (again bool) {
	again, l.begun, l.at, l.read = l.begun, true, 0, 0
	return again
}

// skip counts a step that has no result, and reports whether an earlier run has taken it.
func (l *stepLog) skip() bool {
	if l.at++; l.at <= len(l.results) {
		return true
	}
	l.results = append(l.results, message.Incoming{})
	return false
}

func (c *Team) suspend(from int, t *tokens) {
	c.log.from, c.log.tokens, c.err, c.broken = from, t, errSuspended, true
}

// hasNews reports whether a run that does not wait would get further than the last.
func (c *Team) hasNews() bool {
	if l := c.log; l.tokens != nil {
		return l.tokens.any() || c.m.StepErr(l.from) != nil
	}
	return c.m.Arrival(c.log.from) != message.Missing
}

// maySend reports whether a run is to send a token, and wait for that. One that does not wait sends it here.
func (c *Team) maySend(to int, token transport.Header) bool {
	l := c.log
	if !l.waits && l.at == len(l.results) && c.g.TrySend(to, token, nil, transport.Quiet) != nil {
		c.suspend(nobody, nil)
		return false
	}
	return !l.skip() && l.waits
}

// mayAwait reports whether a run is to take a token.
func (c *Team) mayAwait(t *tokens, from int) bool {
	if l := c.log; !l.waits && l.at == len(l.results) && !t.any() && c.m.StepErr(from) == nil {
		c.suspend(from, t)
		return false
	}
	return !c.log.skip()
}

// resume is message.Matcher.Steps for a task.
func (c *Team) resume(out *message.Outgoing, steps []message.Pairing) {
	l := c.log
	if l.at < len(l.results) {
		for i := range steps {
			steps[i].Got = l.results[l.at]
			l.at, l.read = l.at+1, l.read+copy(steps[i].In, l.data[l.read:])
		}
		return
	}
	if !l.waits {
		if l.sent += c.m.TrySteps(out, steps[l.sent:]); l.sent < len(steps) {
			c.suspend(nobody, nil)
			return
		}
	}
	for i := range l.sent {
		if steps[i].To = nobody; l.waits || steps[i].From == nobody {
			continue
		}
		switch c.m.Arrival(steps[i].From) {
		case message.Missing:
			c.suspend(steps[i].From, nil)
			return
		case message.Offered:
			c.suspend(nobody, nil)
			return
		case message.Ready:
		}
	}
	l.sent = 0
	c.giveUp(c.m.Steps(out, steps, tagName(c.tag)))
	for i := 0; i < len(steps) && !l.waits; i++ {
		l.results, l.data = append(l.results, steps[i].Got), append(l.data, steps[i].In...)
	}
	l.at, l.read = len(l.results), len(l.data)
}
