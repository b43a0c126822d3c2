package communicator

import (
	"cmp"
	"testing"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/transport"
)

// A witness is a service that notes what shows when it is told to slow down, or gets a message.
type witness struct {
	log
	g    *Comm
	seen chan error
}

func (w witness) Slow(rank int)                         { w.seen <- cmp.Or(w.g.group.Err(), w.g.group.Gone(rank)) }
func (w witness) Deliver(int, transport.Header, []byte) { w.seen <- w.g.group.Err() }

func witnessed(g *Comm) witness {
	w := witness{log: make(log, 16), seen: make(chan error, 16)}
	check(g.Fork(nil, nil, func(child *Comm, _ [][]byte) (group.Resource, error) { w.g = child; return w, nil }))
	return w
}

func TestAServiceSlowsBeforeARevocationShows(t *testing.T) {
	run(1, func(world *Comm) {
		w := witnessed(must(world.Dup()))
		if w.g.group.Revoke(); <-w.seen != nil || w.g.group.Err() == nil {
			t.Error("the revocation showed first, or never")
		}
	})
}

func TestAServiceSlowsBeforeALossShows(t *testing.T) {
	run(2, func(world *Comm) {
		w := witnessed(world)
		if must(world.Agree(true)); world.group.Me == 1 {
			check(world.group.Node.Close(false))
		} else if err := <-w.seen; err != nil {
			t.Errorf("the loss showed first: %v", err)
		}
	})
}
