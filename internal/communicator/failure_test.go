package communicator

import (
	"cmp"
	"testing"

	"github.com/onesided/onesided/internal/transport"
)

// A witness is a service that notes what shows when it is told to slow down, or gets a message.
type witness struct {
	log
	g    *Group
	seen chan error
}

func (w witness) Slow(rank int)                         { w.seen <- cmp.Or(w.g.Err(), w.g.Gone(rank)) }
func (w witness) Deliver(int, transport.Header, []byte) { w.seen <- w.g.Err() }

func witnessed(g *Group) witness {
	w := witness{log: make(log, 16), seen: make(chan error, 16)}
	must(g.Fork(func(child *Group) Service { w.g = child; return w }))
	return w
}

func TestAServiceSlowsBeforeARevocationShows(t *testing.T) {
	run(1, func(world *Group) {
		w := witnessed(must(world.Dup()))
		if w.g.Revoke(); <-w.seen != nil || w.g.Err() == nil {
			t.Error("the revocation showed first, or never")
		}
	})
}

func TestAServiceSlowsBeforeALossShows(t *testing.T) {
	run(2, func(world *Group) {
		w := witnessed(world)
		if must(world.Agree(true)); world.Me == 1 {
			check(world.Node.Close(false))
		} else if err := <-w.seen; err != nil {
			t.Errorf("the loss showed first: %v", err)
		}
	})
}

func TestARefusalDoesNotOvertakeItsRevocation(t *testing.T) {
	run(2, func(world *Group) {
		w := witnessed(must(world.Dup()))
		if world.Me == 0 {
			w.g.family.revoked.Store(true) // as if the flood were slow
			w.g.TellRevoked(1)
			w.g.Post(1, transport.Header{Kind: FirstServiceKind}, nil, 0)
			return
		}
		for range w.g.Size() { // Slow
			check(<-w.seen)
		}
		if <-w.seen == nil {
			t.Error("the refusal came first")
		}
	})
}
