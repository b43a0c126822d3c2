package communicator

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/shm"
	"github.com/onesided/onesided/rma"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// run runs body as each rank of a world, and closes those that it leaves open.
func run(size int, body func(world *Comm)) {
	var ranks sync.WaitGroup
	var domain shm.Domain
	for _, job := range bootstrap.InProcess(size) {
		ranks.Go(func() {
			world := must(Start(node.Config{Job: job, Domain: &domain}))
			if body(world); world.group.Usable() == nil {
				check(world.group.Close())
			}
		})
	}
	ranks.Wait()
}

// A log is a service that reports what happens to it.
type log chan string

func (l log) Place(int, transport.Header, int) []byte           { return nil }
func (l log) Deliver(_ int, _ transport.Header, payload []byte) { l <- string(payload) }
func (l log) Lost(rank int)                                     { l <- "lost " + string(rune('0'+rank)) }
func (l log) Open()                                             {}
func (l log) Leave()                                            {}
func (l log) Release()                                          {}
func (l log) Slow(int)                                          {}
func (l log) Stop()                                             { l <- "stop" }

func (l log) expect(t *testing.T, want string) {
	t.Helper()
	if got := <-l; got != want {
		t.Errorf("the service got %q, want %q", got, want)
	}
}

func TestServiceHearsOfMessagesAndLosses(t *testing.T) {
	run(3, func(world *Comm) {
		g, service := fork(must(world.Split(0, -world.group.Me)))
		check(g.group.Send((g.group.Me+1)%3, transport.Header{Kind: group.ResourceKinds}, []byte("at once"), 0))
		service.expect(t, "at once")
		if must(world.Agree(true)); world.group.Me == 0 {
			check(world.group.Node.Close(false))
			return
		}
		service.expect(t, "lost 2")
		check(g.group.Free())
		service.expect(t, "stop")
		if err := g.group.Free(); !errors.Is(err, rma.ErrClosed) {
			t.Errorf("a second Free: %v", err)
		}
	})
}

func TestForksAreRevokedTogether(t *testing.T) {
	run(4, func(world *Comm) {
		parent := must(world.Dup())
		first, _ := fork(parent)
		second, service := fork(parent)
		dup := must(parent.Dup())
		check(parent.group.Close())
		check(second.team.Barrier())
		if check(world.team.Barrier()); world.group.Me == 2 {
			first.group.Revoke()
		}
		service.expect(t, "stop")
		if !errors.Is(second.group.Err(), rma.ErrRevoked) || dup.group.Err() != nil || world.group.Err() != nil {
			t.Errorf("the fork has %v, the duplicate %v, the world %v", second.group.Err(), dup.group.Err(), world.group.Err())
		}
		check(errors.Join(first.group.Free(), second.group.Free()))
	})
}

func TestShare(t *testing.T) {
	run(5, func(g *Comm) {
		for _, step := range []int{0, 10, 1000} {
			record := func(rank int) []byte { return []byte(strings.Repeat(string(rune('a'+rank)), rank*step)) }
			for rank, got := range must(g.team.Share(record(g.group.Me), nil)) {
				if !slices.Equal(got, record(rank)) {
					t.Errorf("rank %d's record is %q", rank, got)
				}
			}
		}
		status := map[int]error{2: rma.ErrNoMemory, 4: rma.ErrArg}[g.group.Me]
		_, err := g.team.Share([]byte("record"), status)
		if e, ok := errors.AsType[*rma.Error](err); !ok || e.Rank != 2 || !errors.Is(err, rma.ErrNoMemory) {
			t.Errorf("rank %d: %v", g.group.Me, err)
		}
		check(g.team.Barrier())
	})
}

func fork(c *Comm) (forked *Comm, l log) {
	l = make(log, 16)
	check(c.Fork(nil, nil, func(child *Comm, _ [][]byte) (group.Resource, error) { forked = child; return l, nil }))
	return forked, l
}

var byteType, _ = datatype.Of[byte]()

func TestStrayMessagesDoNoHarm(t *testing.T) {
	run(2, func(c *Comm) {
		const m = group.MessageKinds
		g := c.Group()
		for _, h := range []transport.Header{
			{Kind: m + 2, B: 9, Y: 1 << 40}, {Kind: m + 3, B: 9, Y: 1 << 40}, {Kind: m + 4, B: 9}, {Kind: 2, Code: 999},
			{Kind: 2, Flags: membership.Verdict, Y: 77}, {Kind: group.CollectiveKinds + 1}, {Kind: group.ResourceKinds}, {},
		} {
			check(g.Send(1-g.Me, h, []byte("stray"), 0))
		}
		g.Node.Router.Send(1-g.Me, transport.Header{Kind: 1, Object: g.ID, A: uint32(1 - g.Me)}, nil, 0) // a revocation in a false name
		check(c.team.Barrier())
		if !must(c.Agree(true)) || g.Err() != nil {
			t.Errorf("the group has %v", g.Err())
		}
	})
}

func TestMalformedMessageEvictsItsSender(t *testing.T) {
	run(2, func(c *Comm) {
		g := c.Group()
		if g.Me == 1 {
			check(g.Send(0, transport.Header{Kind: group.MessageKinds, Y: 100}, []byte("short"), 0))
		}
		_, _, err := c.messages.Probe(byteType, 1-g.Me, message.AnyTag, true)
		if !errors.Is(err, rma.ErrRankFailed) || g.Me == 0 && !strings.Contains(err.Error(), "malformed") {
			t.Errorf("rank %d: %v", g.Me, err)
		}
	})
}

// Without credit, both ranks' Send would wait for the other's Receive. With too much, none ever would.
func TestCreditComesBackWhicheverWayAMessageTakes(t *testing.T) {
	run(2, func(c *Comm) {
		d, peer := message.Data{Bytes: make([]byte, 100), Type: byteType}, 1-c.group.Me
		for i := range 10_000 {
			check(c.messages.Send(d, peer, 0))
			must(c.messages.Receive(d, []int{peer, message.AnySource}[i%2], 0))
		}
		eager := 0
		for ; must(c.messages.StartSend(d, peer, 1)) == nil; eager++ {
		}
		if must(c.Agree(true)); eager*len(d.Bytes) > 256<<10 {
			t.Errorf("%d messages went without a receive", eager)
		}
	})
}
