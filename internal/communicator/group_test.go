package communicator

import (
	"errors"
	"flag"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/shm"
	"github.com/onesided/onesided/rma"
)

func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1")) // the command line overrides it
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
func run(size int, body func(world *Group)) {
	var ranks sync.WaitGroup
	var domain shm.Domain
	for _, job := range bootstrap.InProcess(size) {
		ranks.Go(func() {
			world := must(Start(node.Config{Job: job, Domain: &domain}))
			if body(world); world.Usable() == nil {
				check(world.Close())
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
func (l log) Slow(int)                                          {}
func (l log) Stop()                                             { l <- "stop" }

func (l log) expect(t *testing.T, want string) {
	t.Helper()
	if got := <-l; got != want {
		t.Errorf("the service got %q, want %q", got, want)
	}
}

func fork(g *Group) (*Group, log) {
	l := make(log, 16)
	return must(g.Fork(func(*Group) Service { return l })), l
}

func TestServiceHearsOfMessagesAndLosses(t *testing.T) {
	run(3, func(world *Group) {
		g, service := fork(must(world.Split(0, -world.Me)))
		check(g.Send((g.Me+1)%3, transport.Header{Kind: FirstServiceKind}, []byte("at once"), 0))
		service.expect(t, "at once")
		if must(world.Agree(true)); world.Me == 0 {
			check(world.Node.Close(false))
			return
		}
		service.expect(t, "lost 2")
		check(g.Free())
		service.expect(t, "stop")
		if err := g.Free(); !errors.Is(err, rma.ErrClosed) {
			t.Errorf("a second Free: %v", err)
		}
	})
}

func TestForksAreRevokedTogether(t *testing.T) {
	run(4, func(world *Group) {
		parent := must(world.Dup())
		first, _ := fork(parent)
		second, service := fork(parent)
		dup := must(parent.Dup())
		check(parent.Close())
		check(second.Barrier())
		if check(world.Barrier()); world.Me == 2 {
			first.Revoke()
		}
		service.expect(t, "stop")
		if !errors.Is(second.Err(), rma.ErrRevoked) || dup.Err() != nil || world.Err() != nil {
			t.Errorf("the fork has %v, the duplicate %v, the world %v", second.Err(), dup.Err(), world.Err())
		}
		check(errors.Join(first.Free(), second.Free()))
	})
}

func TestShare(t *testing.T) {
	run(5, func(g *Group) {
		for _, step := range []int{0, 10, 1000} {
			card := func(rank int) []byte { return []byte(strings.Repeat(string(rune('a'+rank)), rank*step)) }
			for rank, got := range must(g.Share(card(g.Me), nil)) {
				if !slices.Equal(got, card(rank)) {
					t.Errorf("rank %d's card is %q", rank, got)
				}
			}
		}
		status := map[int]error{2: rma.ErrNoMemory, 4: rma.ErrArg}[g.Me]
		_, err := g.Share([]byte("card"), status)
		if e, ok := errors.AsType[*rma.Error](err); !ok || e.Rank != 2 || !errors.Is(err, rma.ErrNoMemory) {
			t.Errorf("rank %d: %v", g.Me, err)
		}
		check(g.Barrier())
	})
}

func TestGateKeepsOrder(t *testing.T) {
	var g gate
	var order []int
	for i := range 4 {
		if i == 2 {
			order = append(order, -1)
			g.release()
		}
		g.hold(func() { order = append(order, i) })
	}
	if !slices.Equal(order, []int{-1, 0, 1, 2, 3}) {
		t.Error(order)
	}
}

func TestStrayMessagesDoNoHarm(t *testing.T) {
	run(2, func(g *Group) {
		for _, h := range []transport.Header{
			{Kind: kindClear, B: 9, Y: 1 << 40}, {Kind: kindData, B: 9, Y: 1 << 40}, {Kind: kindRefuse, B: 9},
			{Kind: kindVote, Code: 999}, {Kind: kindVerdict, Y: 77}, {Kind: kindDoom}, {Kind: FirstServiceKind}, {},
		} {
			check(g.Send(1-g.Me, h, []byte("stray"), 0))
		}
		impostor := transport.Header{Kind: kindRevoke, Object: g.ID, A: uint32(1 - g.Me)}
		check(g.Node.Send(1-g.Me, impostor, nil, 0))
		check(g.Barrier())
		if !must(g.Agree(true)) || g.Err() != nil {
			t.Errorf("the group has %v", g.Err())
		}
	})
}

func TestMalformedMessageEvictsItsSender(t *testing.T) {
	run(2, func(g *Group) {
		if g.Me == 1 {
			check(g.Send(0, transport.Header{Kind: kindEager, Y: 100}, []byte("short"), 0))
		}
		_, _, err := g.Probe(byteType, 1-g.Me, AnyTag, true)
		if !errors.Is(err, rma.ErrRankFailed) || g.Me == 0 && !strings.Contains(err.Error(), "malformed") {
			t.Errorf("rank %d: %v", g.Me, err)
		}
	})
}

// Credit comes back whichever way a message takes, up to what is kept for the next refund.
func TestCreditComesBack(t *testing.T) {
	run(2, func(g *Group) {
		d := Data{make([]byte, 100), byteType}
		for i := range 3000 {
			check(g.SendMessage(d, 1-g.Me, 0))
			must(g.Receive(d, []int{1 - g.Me, AnySource}[i%2], 0))
		}
		must(g.Agree(true))
		for spent := &g.office.accounts[1-g.Me].spent; spent.Load() >= 2*refundStep; g.Node.Poll() {
			runtime.Gosched()
		}
		if spent := g.office.accounts[1-g.Me].spent.Load(); spent < 0 {
			t.Errorf("%d bytes too many came back", -spent)
		}
	})
}

func TestTreesReachEveryRankOnce(t *testing.T) {
	for size := 1; size < 40; size++ {
		for root := range size {
			reached := make([]int, size)
			place := func(rank int) tree {
				return (&Group{Me: rank, roster: &roster{members: make([]int32, size)}}).tree(root)
			}
			for rank := range size {
				for d := place(rank).farthest(); d > 0; d /= 2 {
					child := place(rank).child(d)
					if reached[child]++; place(child).parent != rank {
						t.Fatalf("size %d, root %d: rank %d disowns its parent %d", size, root, child, rank)
					}
				}
			}
			if reached[root]++; slices.Min(reached) != 1 || slices.Max(reached) != 1 {
				t.Fatalf("size %d, root %d: %v", size, root, reached)
			}
		}
	}
}
