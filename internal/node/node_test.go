package node

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/route"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/shm"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

// A probe is an object that hands on what it gets.
type probe struct {
	headers chan transport.Header
	lost    chan int
	shut    atomic.Bool
}

func newProbe(room int) *probe {
	return &probe{headers: make(chan transport.Header, room), lost: make(chan int, 64)}
}

func (d *probe) Place(int, transport.Header, int) []byte { return nil }
func (d *probe) Losing(int)                              {}
func (d *probe) Lost(peer int)                           { d.lost <- peer }
func (d *probe) Shut()                                   { d.shut.Store(true) }

// Deliver puts the payload's first byte in Y.
func (d *probe) Deliver(_ int, h transport.Header, payload []byte) {
	if len(payload) > 0 {
		h.Y = uint64(payload[0])
	}
	d.headers <- h
}

type rank struct {
	*Node
	registry *probe
	exits    chan int
}

func startAll(t *testing.T, size int, link string) []rank {
	transporttest.CheckLeaks(t)
	ranks := make([]rank, size)
	var all sync.WaitGroup
	var domain shm.Domain
	for i, job := range bootstrap.InProcess(size) {
		r := &ranks[i]
		r.registry, r.exits = newProbe(0), make(chan int, 1)
		all.Go(func() {
			var err error
			if r.Node, err = Start(Config{
				Job: job, Domain: &domain, Settings: settings.Settings{Transport: link}, Exit: func(code int) { r.exits <- code },
				Prepare: func(n *Node) error { _, err := n.Router.Register(r.registry); return err },
			}); err != nil {
				panic(err)
			}
		})
	}
	all.Wait()
	t.Cleanup(func() {
		for _, r := range ranks {
			if err := r.Close(false); err != nil || !r.registry.shut.Load() {
				t.Errorf("rank %d: Close returned %v; its objects are shut: %v", r.Rank, err, r.registry.shut.Load())
			}
		}
	})
	return ranks
}

func onEach(t *testing.T, size int, test func(t *testing.T, ranks []rank)) {
	for _, link := range []string{SharedName, "tcp"} {
		t.Run(link, func(t *testing.T) { test(t, startAll(t, size, link)) })
	}
}

// The receiver takes nothing until all is posted, which is more than any transport has room for.
func TestPostsNeverWaitAndKeepTheirOrder(t *testing.T) {
	const posts = 600
	onEach(t, 2, func(t *testing.T, ranks []rank) {
		payload := make([]byte, transport.MinPayload)
		for i := range posts {
			payload[0] = byte(i)
			ranks[0].Router.Post(1, transport.Header{Object: route.Registry, X: uint64(i)}, payload, 0)
		}
		closed := make(chan error)
		go func() { closed <- ranks[0].Close(true) }()
		for i := range uint64(posts) {
			if h := <-ranks[1].registry.headers; h.X != i || h.Y != i%256 {
				t.Errorf("message %d is %+v", i, h)
			}
		}
		if err := <-closed; err != nil {
			t.Error(err)
		}
	})
}

func TestEveryRankHearsOfEveryDeath(t *testing.T) {
	onEach(t, 12, func(t *testing.T, ranks []rank) {
		dead := []int{0, 1, 2, 7, 11}
		for _, rank := range dead {
			_ = ranks[rank].Close(false)
		}
		for _, r := range ranks {
			if slices.Contains(dead, r.Rank) {
				continue
			}
			var lost []int
			for range dead {
				lost = append(lost, <-r.registry.lost)
			}
			if slices.Sort(lost); !slices.Equal(lost, dead) || !slices.Equal(slices.Sorted(slices.Values(r.Members.Losses())), dead) {
				t.Errorf("rank %d was told of %v, and lists %v", r.Rank, lost, r.Members.Losses())
			}
			if err := r.Members.AwaitLoss(7); r.Router.Send(7, transport.Header{Object: route.Registry}, nil, 0) || !errors.Is(err, rma.ErrRankFailed) || !r.dead(7) {
				t.Errorf("a send to the dead: %v", err)
			}
		}
	})
}

func TestEvictEverywhere(t *testing.T) {
	onEach(t, 6, func(t *testing.T, ranks []rank) {
		ranks[4].Members.Leave() // or it would pass on the news that it has lost the others
		if err := ranks[1].Members.EvictEverywhere(t.Context(), 4, t.Context().Err); err != nil {
			t.Fatal(err)
		}
		for _, r := range ranks {
			if r.Rank != 4 && !slices.Equal(r.Members.Losses(), []int{4}) {
				t.Errorf("rank %d has lost %v", r.Rank, r.Members.Losses())
			}
		}
	})
}

func TestAbortReachesEveryRank(t *testing.T) {
	onEach(t, 9, func(t *testing.T, ranks []rank) {
		ranks[5].Members.Abort(-3)
		for _, r := range ranks {
			if code := <-r.exits; code != -3 {
				t.Errorf("rank %d exits with %d", r.Rank, code)
			}
		}
	})
}

func await(ctx context.Context, n *Node, key progress.Key, purpose progress.Purpose, done func() bool) error {
	w := n.Progress.Wait(key, purpose)
	defer w.End()
	for !done() {
		if err := w.Pause(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Goroutines pass a token round, and half of them wait with it until the next one sleeps.
func TestNoWakeIsLost(t *testing.T) {
	const goroutines, passes = 4, 400
	onEach(t, 2, func(t *testing.T, ranks []rank) {
		n := ranks[0].Node
		var token atomic.Uint64
		var all sync.WaitGroup
		for me := range uint64(goroutines) {
			all.Go(func() {
				for mine := me; mine < passes; mine += goroutines {
					_ = await(t.Context(), n, progress.Key{Index: mine % 2}, progress.Purpose{Peer: -1}, func() bool { return token.Load() == mine })
					for me%2 == 0 && mine+goroutines < passes && len(n.Progress.Waits()) < goroutines-1 {
						runtime.Gosched()
					}
					token.Add(1)
					n.Progress.Wake(progress.Key{Index: (mine + 1) % 2})
				}
			})
		}
		if all.Wait(); len(n.Progress.Waits()) > 0 {
			t.Errorf("left over: %q", n.Progress.Waits())
		}
	})
}

type holder string

// A meeting answers only once two questions are open together. A third makes it panic.
type meeting struct{ sync.WaitGroup }

func TestSleeperIsListedAndCanBeCancelled(t *testing.T) {
	n := startAll(t, 2, SharedName)[0].Node
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- await(ctx, n, progress.Key{Index: 2}, progress.Purpose{What: "a lock", Peer: 1, Detail: holder("xx")}, func() bool { return false })
	}()
	for len(n.Progress.Waits()) == 0 {
		runtime.Gosched()
	}
	if waits := n.Progress.Waits(); !strings.HasPrefix(waits[0], "waits for a lock (world rank 1): xx, since ") {
		t.Errorf("%q", waits)
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) || len(n.Progress.Waits()) > 0 {
		t.Errorf("%v; left over: %q", err, n.Progress.Waits())
	}
}

func (h holder) Detail() string { return string(h) }

func (m *meeting) Detail() string {
	m.Done()
	m.Wait()
	return "met"
}

func TestWaitsAsksForEachDetailOnceAndAllTogether(t *testing.T) {
	type question struct {
		*meeting
		number int
	}
	n, m := startAll(t, 1, SharedName)[0].Node, new(meeting)
	m.Add(2)
	for i := range 5 {
		w := n.Progress.Wait(progress.Key{}, progress.Purpose{Peer: -1, Detail: question{m, i % 2}})
		defer w.End()
		for !w.Sleepy() {
			_ = w.Pause(t.Context())
		}
	}
	if got := n.Progress.Waits(); strings.Count(strings.Join(got, ""), "met") != 5 {
		t.Errorf("the waits are %q", got)
	}
}

func TestLateMessagesGoToTheRegistry(t *testing.T) {
	r := startAll(t, 1, SharedName)[0]
	var ids []uint32
	for i := range 1000 {
		o := newProbe(1)
		id, err := r.Router.Register(o)
		if err != nil || slices.Contains(ids, id) || id%(1<<20) > 300 {
			t.Fatalf("object %d has id %#x, %v", i, id, err)
		}
		if ids = append(ids, id); i > 0 {
			o = r.registry
		}
		r.Router.Post(0, transport.Header{Object: ids[0]}, nil, 0)
		<-o.headers
		r.Router.Unregister(id)
	}
	if objects := r.Router.Objects(); len(objects) != route.Registry {
		t.Errorf("%d objects are left", len(objects))
	}
}

// The receiver takes nothing until the end, so its inbox fills, and then the outbox.
func TestAStalledPeerGetsOneWakeUpAndSlowsRequests(t *testing.T) {
	const requests, wakeUps = 5000, 100_000
	ranks := startAll(t, 2, SharedName)
	router, full := &ranks[0].Router, errors.New("full")
	for range requests {
		router.Post(1, transport.Header{Object: route.Registry}, nil, 0)
	}
	for range wakeUps {
		router.PostOnce(1, transport.Header{Object: route.Registry, X: 1})
	}
	router.Post(1, transport.Header{Object: route.Registry, X: 2}, nil, 0)
	if err := router.AwaitRoom(t.Context(), 1, func() error { return full }); !errors.Is(err, full) {
		t.Errorf("with a full outbox: %v", err)
	}
	var got [3]int
	for got[2] == 0 {
		got[(<-ranks[1].registry.headers).X]++
	}
	if err := router.AwaitRoom(t.Context(), 1, t.Context().Err); err != nil || got[0] != requests || got[1] < 1 || got[1] > 2 {
		t.Errorf("%d requests and %d wake-ups came; %v", got[0], got[1], err)
	}
}

func TestPeekShowsOnlyTheOldestMessage(t *testing.T) {
	ranks := startAll(t, 3, SharedName)
	n := ranks[0].Node
	n.Shared.BusyPoll(true) // nothing is delivered unasked
	defer n.Shared.BusyPoll(false)
	for x := range uint64(2) {
		ranks[1].Router.Send(0, transport.Header{Object: route.Registry, X: x}, []byte("hello"), transport.Quiet)
	}
	if h, _ := n.Peek(2); h != nil {
		t.Fatal("another rank's message shows")
	}
	for _, taken := range []bool{false, true} {
		if h, payload := n.Peek(1); h == nil || h.X != 0 || string(payload) != "hello" {
			t.Fatalf("got %+v and %q", h, payload)
		}
		n.Shared.Consume(taken)
	}
	go n.Progress.Poll()
	if h := <-ranks[0].registry.headers; h.X != 1 {
		t.Errorf("message %d is delivered", h.X)
	}
}
