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
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/shm"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

// A desk is an object that hands on what it gets.
type desk struct {
	headers chan transport.Header
	lost    chan int
	shut    atomic.Bool
}

func newDesk(room int) *desk {
	return &desk{headers: make(chan transport.Header, room), lost: make(chan int, 64)}
}

func (d *desk) Place(int, transport.Header, int) []byte { return nil }
func (d *desk) Losing(int)                              {}
func (d *desk) Lost(peer int)                           { d.lost <- peer }
func (d *desk) Shut()                                   { d.shut.Store(true) }

// Deliver puts the payload's first byte in Y.
func (d *desk) Deliver(_ int, h transport.Header, payload []byte) {
	if len(payload) > 0 {
		h.Y = uint64(payload[0])
	}
	d.headers <- h
}

type rank struct {
	*Node
	registry *desk
	exits    chan int
}

func startAll(t *testing.T, size int, link string) []rank {
	transporttest.CheckLeaks(t)
	ranks := make([]rank, size)
	var all sync.WaitGroup
	var domain shm.Domain
	for i, job := range bootstrap.InProcess(size) {
		r := &ranks[i]
		r.registry, r.exits = newDesk(0), make(chan int, 1)
		all.Go(func() {
			var err error
			if r.Node, err = Start(Config{
				Job: job, Domain: &domain, Settings: settings.Settings{Transport: link}, Exit: func(code int) { r.exits <- code },
				Prepare: func(n *Node) error { _, err := n.Register(r.registry); return err },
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
	for _, link := range []string{Shm, TCP} {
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
			ranks[0].Post(1, transport.Header{Object: Registry, X: uint64(i)}, payload, 0)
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

func TestLateMessagesGoToTheRegistry(t *testing.T) {
	r := startAll(t, 1, Shm)[0]
	seen := map[uint32]bool{}
	var first uint32
	for i := range 3 * restCount {
		id, err := r.Register(newDesk(1))
		if err != nil || seen[id] || id&indexMask > restCount+3 {
			t.Fatalf("object %d has id %#x, %v", i, id, err)
		}
		if seen[id] = true; i == 0 {
			first = id
		}
		r.Post(0, transport.Header{Object: first}, nil, 0)
		if i == 0 {
			<-r.objects.find(id).(*desk).headers
		} else {
			<-r.registry.headers
		}
		r.Unregister(id)
	}
	if objects := r.Objects(); len(objects) != 1 {
		t.Errorf("%d objects are left", len(objects))
	}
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
			if slices.Sort(lost); !slices.Equal(lost, dead) || !slices.Equal(slices.Sorted(slices.Values(r.Losses())), dead) {
				t.Errorf("rank %d was told of %v, and lists %v", r.Rank, lost, r.Losses())
			}
			if err := r.Send(7, transport.Header{Object: Registry}, nil, 0); !errors.Is(err, rma.ErrRankFailed) || !r.Dead(7) {
				t.Errorf("a send to the dead: %v", err)
			}
		}
	})
}

func TestEvictEverywhere(t *testing.T) {
	onEach(t, 6, func(t *testing.T, ranks []rank) {
		ranks[4].Leave() // or it would pass on the news that it has lost the others
		if err := ranks[1].EvictEverywhere(t.Context(), 4); err != nil {
			t.Fatal(err)
		}
		for _, r := range ranks {
			if r.Rank != 4 && !slices.Equal(r.Losses(), []int{4}) {
				t.Errorf("rank %d has lost %v", r.Rank, r.Losses())
			}
		}
	})
}

func TestAbortReachesEveryRank(t *testing.T) {
	onEach(t, 9, func(t *testing.T, ranks []rank) {
		ranks[5].abort(-3)
		for _, r := range ranks {
			if code := <-r.exits; code != -3 {
				t.Errorf("rank %d exits with %d", r.Rank, code)
			}
		}
	})
}

func await(ctx context.Context, n *Node, key Key, purpose Purpose, done func() bool) error {
	w := n.Wait(key, purpose)
	defer w.End()
	for !done() {
		if err := w.Pause(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Goroutines pass a turn round, and half of them wait with it until the next one sleeps.
func TestNoWakeIsLost(t *testing.T) {
	const goroutines, turns = 4, 400
	onEach(t, 2, func(t *testing.T, ranks []rank) {
		n := ranks[0].Node
		var turn atomic.Uint64
		var all sync.WaitGroup
		for me := range uint64(goroutines) {
			all.Go(func() {
				for mine := me; mine < turns; mine += goroutines {
					_ = await(t.Context(), n, Key{Index: mine % 2}, Purpose{Peer: -1}, func() bool { return turn.Load() == mine })
					for me%2 == 0 && mine+goroutines < turns && n.sleeping.Load() < goroutines-1 {
						runtime.Gosched()
					}
					turn.Add(1)
					n.Wake(Key{Index: (mine + 1) % 2})
				}
			})
		}
		if all.Wait(); len(n.Waits()) > 0 || n.led.Load() {
			t.Errorf("left over: %q; a leader: %v", n.Waits(), n.led.Load())
		}
	})
}

type holder string

func (h holder) Detail(index uint64) string { return strings.Repeat(string(h), int(index)) }

// A meeting answers only once two questions are open together. A third makes it panic.
type meeting struct{ sync.WaitGroup }

func (m *meeting) Detail(index uint64) string {
	m.Done()
	m.Wait()
	return strings.Repeat("x", int(index))
}

func TestAnInquiryPutsEachQuestionOnceAndAllTogether(t *testing.T) {
	m, in := new(meeting), inquiry{}
	m.Add(2)
	for _, index := range []uint64{1, 2, 1, 2, 1} {
		in.ask(m, index)
	}
	if got := in[question{m, 1}]() + " " + in[question{m, 2}](); got != "x xx" {
		t.Errorf("the answers are %q", got)
	}
}

func TestSleeperIsListedAndCanBeCancelled(t *testing.T) {
	n := startAll(t, 2, Shm)[0].Node
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- await(ctx, n, Key{Index: 2}, Purpose{What: "a lock", Peer: 1, Detail: holder("x")}, func() bool { return false })
	}()
	for len(n.Waits()) == 0 {
		runtime.Gosched()
	}
	if waits := n.Waits(); !strings.HasPrefix(waits[0], "waits for a lock (world rank 1): xx, since ") {
		t.Errorf("%q", waits)
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) || len(n.Waits()) > 0 {
		t.Errorf("%v; left over: %q", err, n.Waits())
	}
}

func TestCatchTakesOnlyWhatIsWanted(t *testing.T) {
	ranks := startAll(t, 3, Shm)
	n := ranks[0].Node
	n.busyPoll(true) // nothing is delivered unasked
	defer n.busyPoll(false)
	for x := range uint64(2) {
		if err := ranks[1].Send(0, transport.Header{Object: Registry, X: x}, []byte("hello"), transport.Quiet); err != nil {
			t.Fatal(err)
		}
	}
	wants := func(x uint64) func(*transport.Header, []byte) bool {
		return func(h *transport.Header, payload []byte) bool { return h.X == x && string(payload) == "hello" }
	}
	if n.Catch(2, wants(0)) || n.Catch(1, wants(1)) || !n.Catch(1, wants(0)) {
		t.Error("it is not the oldest message of that rank that is caught")
	}
	go n.Poll()
	if h := <-ranks[0].registry.headers; h.X != 1 {
		t.Errorf("message %d is delivered", h.X)
	}
}
