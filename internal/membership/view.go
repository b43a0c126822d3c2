package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/route"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// The kinds of the view's messages.
const (
	kindNotice = iota + 1 // A: the failed rank+1; Flags: flagEnded, flagIsolated
	kindEvict             // A: the rank; X: a ticket, answered once the rank is lost
	kindAck               // X: the ticket
	kindAbort             // A: the exit status
	kindHello             // X: a ticket, answered at once
	kindDepart            // the same, from a rank that is about to leave the job
	kindPing              // X: a sys.Now, which kindPong returns
	kindPong
)

const (
	flagEnded = 1 << iota
	flagIsolated
)

// Listener is a route.Object that must hear of losses.
type Listener interface {
	// Losing comes before a loss shows in Gone, and Lost after.
	Losing(peer int)
	Lost(peer int)
}

// View is what one rank knows of the ranks of the world. It is the object route.Membership.
type View struct {
	rank   int
	router *route.Router
	engine *progress.Engine
	exit   func(code int)
	pids   []int // by rank; 0 for one on another host

	peers    []peer
	losses   atomic.Pointer[[]int]
	leaving  atomic.Bool
	greeted  atomic.Bool // by the rank before
	aborting sync.Once

	mu      sync.Mutex
	rules   *Rules
	effects []func() // of the rules, to be run once mu is free
	ticket  uint64
	open    map[uint64]bool // the tickets that await kindAck
	pending map[int][]ack   // by the rank that must be lost first

	heeding sync.Mutex // keeps an isolated rank's messages in order, and before its loss
	held    []heldMessage
}

type peer struct {
	evicted    atomic.Bool  // set at once, while gone takes a while
	departs    atomic.Bool  // it has sent kindDepart
	losing     atomic.Bool  // set before gone
	propagated atomic.Int32 // how many of the losses Propagate has sent it
	gone       atomic.Pointer[error]
	leaseEnd   atomic.Int64 // see Renew
	fencedAt   atomic.Int64 // when this rank first knew it to be evicted everywhere
}

// An ack is a pending acknowledgement of kindEvict.
type ack struct {
	to     int
	ticket uint64
}

type heldMessage struct {
	from int
	act  func()
}

var acksKey = progress.Key{Object: progress.RankObject}

// Init readies the view of one of size ranks. exit ends the job; it must not wait for the rank to close.
func (v *View) Init(rank, size int, router *route.Router, engine *progress.Engine, exit func(code int)) {
	v.rank, v.router, v.engine, v.exit, v.peers = rank, router, engine, exit, make([]peer, size)
	v.open, v.pending = map[uint64]bool{}, map[int][]ack{}
	v.Configure(0, func(int) bool { return false }, make([]int, size))
	_, _ = router.Register(v) // the first cannot fail
}

// Configure comes before the transports start. near says who shares memory with this rank, and pids has
// the process ids of those on its host.
func (v *View) Configure(timeout time.Duration, near func(rank int) bool, pids []int) {
	v.rules, v.pids = NewRules(v.rank, len(v.peers), timeout, near, (*effects)(v)), pids
	v.rules.Tick(sys.Now(), false)
}

// apply runs some of the rules, and then their effects.
func (v *View) apply(rule func(*Rules)) {
	v.mu.Lock()
	rule(v.rules)
	todo := v.effects
	v.effects = nil
	v.mu.Unlock()
	for _, effect := range todo {
		effect()
	}
}

// effects is a view as its rules see it.
type effects View

func (v *effects) later(f func()) { v.effects = append(v.effects, f) }
func (v *effects) Watch(rank int) { v.later(func() { (*View)(v).Watch(rank) }) }
func (v *effects) Isolated()      { v.later(func() { v.engine.Go(func() { (*View)(v).heed(nil) }) }) }

func (v *effects) Evict(rank int, cause error) {
	v.peers[rank].evicted.Store(true)
	v.later(func() { v.engine.Peers[rank].Evict(rank, cause) })
}

func (v *effects) Tell(to int, n Notice) {
	h := transport.Header{Kind: kindNotice, A: uint32(n.Failed + 1)}
	if n.Ended {
		h.Flags |= flagEnded
	}
	if n.Isolated {
		h.Flags |= flagIsolated
	}
	v.later(func() { (*View)(v).post(to, h, 0) })
}

func (v *View) post(to int, h transport.Header, mode transport.Mode) {
	h.Object = route.Membership
	v.router.Post(to, h, nil, mode)
}

// Gone returns why a rank is lost, or nil. The error wraps rma.ErrRankFailed.
func (v *View) Gone(rank int) error {
	if err := v.peers[rank].gone.Load(); err != nil {
		return *err
	}
	return nil
}

// Ended reports whether a kernel has said that a rank's process has ended.
func (v *View) Ended(rank int) (ended bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.rules.peers[rank].ended
}

// Losing reports whether Listener.Losing has come for a rank, or is about to.
func (v *View) Losing(rank int) bool { return v.peers[rank].losing.Load() }

// Evicted reports whether a rank is lost, or is sure to be.
func (v *View) Evicted(rank int) bool { return v.peers[rank].evicted.Load() || v.Losing(rank) }

// Losses returns the lost ranks, oldest loss first. A rank is listed just before it is Gone.
func (v *View) Losses() []int {
	if losses := v.losses.Load(); losses != nil {
		return *losses
	}
	return nil
}

// Watch makes sure that a rank's loss is noticed here, and not only heard of.
func (v *View) Watch(rank int) { v.engine.Peers[rank].Watch(rank) }

// Evict gives up a peer that broke a protocol, or that another rank has lost.
func (v *View) Evict(rank int, cause error) { v.apply(func(r *Rules) { r.Evict(rank, cause) }) }

// Leave says that peers may go from now on, and that this is no news to pass on.
func (v *View) Leave() {
	v.leaving.Store(true)
	v.apply(func(r *Rules) { r.leaving = true })
}

// Leaving reports whether Leave was called.
func (v *View) Leaving() bool { return v.leaving.Load() }

// Isolated reports whether this rank has lost touch with the job.
func (v *View) Isolated() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.rules.isolated
}

// InDoubt reports whether the others may have given this rank up.
func (v *View) InDoubt() (doubt bool) {
	v.apply(func(r *Rules) { doubt = r.InDoubt(sys.Now()) })
	return doubt
}

// Judge is a transport.Judge.
func (v *View) Judge(rank int, contact transport.Contact, silence time.Duration) (cause error) {
	if rank == v.rank {
		busy := sys.Overloaded()
		v.apply(func(r *Rules) { r.Tick(sys.Now(), busy) })
		return nil
	}
	s := Sample{Contact: contact, Silence: silence}
	if silence >= v.rules.timeout/8 && v.pids[rank] != 0 {
		s.Process = sys.StateOf(v.pids[rank])
	}
	if v.apply(func(r *Rules) { cause = r.Judge(rank, s) }); cause != nil {
		v.peers[rank].evicted.Store(true)
	}
	return cause
}

// Propagate makes every rank that is Gone here Evicted at a peer, before the next Post arrives there.
func (v *View) Propagate(to int) {
	sent := &v.peers[to].propagated
	if int(sent.Load()) == len(v.Losses()) {
		return
	}
	var losses []int
	v.apply(func(r *Rules) { // under the lock, every listed rank is Gone
		losses = v.Losses()
		for _, dead := range losses[sent.Load():] {
			if !errors.Is(v.Gone(dead), transport.ErrLeft) {
				r.do.Tell(to, r.notice(dead))
			}
		}
	})
	sent.Store(int32(len(losses))) // only now, so that no other goroutine's Post overtakes these
}

func (v *View) notify(event func(Listener, int), rank int) {
	for _, o := range v.router.Objects() {
		if l, ok := o.(Listener); ok {
			event(l, rank)
		}
	}
}

// Lose acts on a transport's report of a lost peer.
func (v *View) Lose(rank int, cause error) {
	if v.peers[rank].departs.Load() {
		cause = departed{}
	}
	err := fmt.Errorf("%w: %w", rma.ErrRankFailed, cause)
	if errors.Is(cause, transport.ErrLeft) { // this rank is closing too, and which ends a call first is chance
		err = fmt.Errorf("%w: %w", rma.ErrClosed, err)
		v.Leave()
	}
	v.peers[rank].losing.Store(true)
	v.notify(Listener.Losing, rank)
	v.heeding.Lock()
	v.apply(func(r *Rules) { r.Lose(sys.Now(), rank, cause) })
	v.held = slices.DeleteFunc(v.held, func(m heldMessage) bool { return m.from == rank })
	v.heeding.Unlock()
	v.mu.Lock()
	losses := append(v.Losses(), rank) // readers never look past their own length
	v.losses.Store(&losses)
	v.peers[rank].gone.Store(&err)
	v.mu.Unlock()
	v.notify(Listener.Lost, rank)
	v.acknowledge(rank)
	v.engine.WakeAll()
}

// Heed acts on a peer's word on a failure, an agreement, a revocation or an abort: now, later or never,
// as Rules.Trust says.
func (v *View) Heed(from int, act func()) {
	v.mu.Lock()
	trust, isolated := v.rules.Trust(from), v.rules.peers[from].isolated
	v.mu.Unlock()
	if isolated {
		v.heed(&heldMessage{from, act})
	} else if trust == Believe {
		act()
	}
}

// heed adds a message, or nil, to those of isolated ranks, and acts on all that it may.
func (v *View) heed(m *heldMessage) {
	v.heeding.Lock()
	defer v.heeding.Unlock()
	if m != nil {
		v.held = append(v.held, *m)
	}
	for ; len(v.held) > 0; v.held = v.held[1:] {
		v.mu.Lock()
		trust := v.rules.Trust(v.held[0].from)
		v.mu.Unlock()
		switch trust {
		case Hold:
			return
		case Believe:
			v.held[0].act()
		}
	}
}

// Place implements route.Object.
func (*View) Place(int, transport.Header, int) []byte { return nil }

// Deliver implements route.Object.
func (v *View) Deliver(from int, h transport.Header, _ []byte) {
	isPeer := func(rank uint32) bool { return rank < uint32(len(v.peers)) && int(rank) != v.rank }
	switch h.Kind {
	case kindHello:
		v.post(from, transport.Header{Kind: kindAck, X: h.X}, 0)
		v.greeted.Store(true)
		v.engine.Wake(acksKey)
	case kindDepart:
		v.peers[from].departs.Store(true)
		v.post(from, transport.Header{Kind: kindAck, X: h.X}, 0)
	case kindPing:
		if !v.Evicted(from) {
			v.post(from, transport.Header{Kind: kindPong, X: h.X}, 0)
		}
	case kindPong:
		v.Renew(from, time.Duration(h.X))
		v.engine.Wake(acksKey)
	case kindAck:
		v.closeTicket(h.X)
		v.engine.Wake(acksKey)
	case kindAbort:
		v.Heed(from, func() { v.engine.Go(func() { v.Abort(int(int32(h.A))) }) })
	case kindEvict:
		if isPeer(h.A) {
			v.Heed(from, func() { v.evictFor(ack{from, h.X}, int(h.A)) })
		}
	case kindNotice:
		if h.Flags&flagIsolated != 0 {
			v.apply(func(r *Rules) { r.HearIsolated(from) })
		}
		if n := (Notice{Failed: int(h.A - 1), Ended: h.Flags&flagEnded != 0}); isPeer(h.A - 1) {
			v.Heed(from, func() { v.apply(func(r *Rules) { r.HearFailed(from, n) }) })
		}
	}
}

// AwaitLoss returns the error for a peer that a transport has given up, once every object knows.
func (v *View) AwaitLoss(rank int) error {
	w := v.engine.Wait(acksKey, progress.Purpose{What: "the end of a lost rank", Peer: rank})
	defer w.End()
	for v.Gone(rank) == nil && !v.engine.Closed() {
		_ = w.Pause(context.Background())
	}
	return cmp.Or(v.Gone(rank), rma.ErrClosed)
}

// Abort passes an exit status on, for the launchers that cannot be asked to, and exits.
func (v *View) Abort(code int) {
	v.aborting.Do(func() {
		v.Leave()
		var neighbours []int
		v.apply(func(r *Rules) { neighbours = slices.Collect(r.neighbours()) })
		sent := make(chan struct{})
		go func() {
			defer close(sent)
			var all sync.WaitGroup
			for _, to := range neighbours {
				all.Go(func() {
					v.router.Send(to, transport.Header{Kind: kindAbort, Object: route.Membership, A: uint32(code)}, nil, 0)
				})
			}
			all.Wait()
		}()
		select {
		case <-sent:
		case <-time.After(time.Second):
		}
		time.Sleep(sys.SendDelay)
		v.exit(code)
	})
}
