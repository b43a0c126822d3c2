package lock

import (
	"encoding/binary"
	"errors"
	"flag"
	"iter"
	"math/rand/v2"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/internal/transport"
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "5000"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A device is a cell's memory as RDMA reaches it. It calls before ahead of each access.
type device struct {
	transport.Remote
	mem    []byte
	before func() error
}

func (c *device) Flush() error { return nil }

func (c *device) Put(src []byte, at uint64) error { return c.copy(c.mem[at:], src) }
func (c *device) Get(dst []byte, at uint64) error { return c.copy(dst, c.mem[at:]) }

func (c *device) copy(dst, src []byte) error {
	err := c.before()
	if err == nil {
		copy(dst, src)
	}
	return err
}

func (c *device) update(at uint64, f func(uint64) uint64) (uint64, error) {
	if err := c.before(); err != nil {
		return 0, err
	}
	old := binary.NativeEndian.Uint64(c.mem[at:])
	binary.NativeEndian.PutUint64(c.mem[at:], f(old))
	return old, nil
}

func (c *device) FetchAdd(at, delta uint64) (uint64, error) {
	return c.update(at, func(v uint64) uint64 { return v + delta })
}

func (c *device) CompareAndSwap(at, old, new uint64) (uint64, error) {
	return c.update(at, func(v uint64) uint64 {
		if v == old {
			return new
		}
		return v
	})
}

// A attempt is one thing that a rank does.
type attempt struct {
	Mode                Mode
	Try, Sleep, Reserve bool
	Patience            int // steps before it cancels; 0 is forever
}

// A race runs the calls of several ranks on one cell, as coroutines in a random order. Over a wire
// they interleave at every access, and in mapped memory at every step.
type race struct {
	t       *rapid.T
	mem     []byte
	wired   bool
	ranks   []*racer
	token   uint64
	damaged bool
}

type racer struct {
	Cell
	*race
	rank             int
	yield            func(struct{}) bool
	resume           func() (struct{}, bool)
	stop             func()
	asleep, woken    bool
	writing, reading bool
	passedBy         map[int]bool // nil unless it waits
}

func (r *race) Wake(_ ID, rank int, _ bool) { r.ranks[rank].woken = true }

var errKilled = errors.New("killed")

func (r *race) start(rank, ranks int, body func(*racer)) *racer {
	x := &racer{race: r, rank: rank, Cell: At(r.mem, ranks, !r.wired, r, ID{})}
	if r.wired {
		var mapped []byte
		if rank == 0 { // the home
			mapped = r.mem
		}
		x.Cell = Remote(&device{mem: r.mem, before: func() error { x.pause(); return nil }}, 0, mapped, rank, ranks, r, ID{})
	}
	x.resume, x.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if p := recover(); p != nil && p != errKilled { //nolint:errorlint // it is no error, but this very value
				panic(p)
			}
		}()
		x.yield = yield
		body(x)
	})
	return x
}

func (x *racer) pause() {
	if !x.yield(struct{}{}) {
		panic(errKilled)
	}
}

func (x *racer) do(c attempt) {
	x.pause()
	switch result := x.acquire(c); {
	case result == OwnerDied:
		x.repair(c.Try)
	case result == Granted && c.Mode == Read:
		x.enter(&x.reading)
		x.Leave(x.rank)
	case result == Granted:
		x.enter(&x.writing)
		x.release(c)
	}
}

func (x *racer) acquire(c attempt) Result {
	if !x.wired && (c.Mode == Read && x.Enter(x.rank) || c.Mode != Read && x.FastAcquire(x.rank) != 0) {
		return Granted
	}
	if c.Try {
		return x.TryHard(x.rank, c.Mode)
	}
	result := x.Try(x.rank, c.Mode)
	if result != Busy {
		return result
	}
	x.pause()
	x.Enqueue(x.rank, c.Mode, 0)
	x.passedBy = map[int]bool{}
	defer func() { x.passedBy = nil }()
	for steps := 1; ; steps++ {
		x.pause()
		if steps == c.Patience {
			x.passedBy = nil
			x.Cancel(x.rank)
			return Busy
		}
		sleepy := c.Sleep || steps > 2
		if sleepy {
			x.Sleep(x.rank)
		}
		x.woken = false
		if result = x.Step(x.rank, c.Mode); result != Busy {
			return result
		}
		x.asleep = sleepy && c.Patience == 0
		x.pause()
		x.asleep = false
	}
}

// enter is the critical section.
func (x *racer) enter(inside *bool) {
	*inside = true
	if x.damaged {
		x.t.Fatalf("rank %d sees data that nobody has repaired", x.rank)
	}
	for _, other := range x.race.ranks {
		if other != x && (other.writing || other.reading && x.writing) {
			x.t.Fatalf("ranks %d and %d are both inside", x.rank, other.rank)
		}
		if x.writing && other.passedBy != nil && Flags(x.mem[bytesAt+other.rank])&waiting != 0 {
			if other.passedBy[x.rank] {
				x.t.Fatalf("rank %d passes rank %d twice", x.rank, other.rank)
			}
			other.passedBy[x.rank] = true
		}
	}
	if x.writing {
		token := x.Token(0)
		if token <= x.token {
			x.t.Fatalf("token %d after %d", token, x.token)
		}
		x.token = token
	}
	x.pause()
	*inside = false
}

// forgive allows a rank one more turn ahead of every waiter.
func (r *race) forgive(rank int) {
	for _, x := range r.ranks {
		delete(x.passedBy, rank)
	}
}

func (x *racer) release(c attempt) {
	switch {
	case c.Reserve:
		x.Reserve(x.rank)
		x.Park(x.rank)
		x.pause()
		if x.Try(x.rank, Write) == Granted {
			x.forgive(x.rank)
			x.enter(&x.writing)
			x.Release(x.rank)
		}
		x.Expire(x.rank)
	case x.wired || !x.Drop(x.rank):
		x.Release(x.rank)
	}
}

func (x *racer) repair(fail bool) {
	dead, died := x.Holder()
	if !died || !x.Adopt(x.rank, dead) {
		return
	}
	if x.pause(); fail {
		x.Abandon(dead)
		return
	}
	x.damaged = false
	for rank := range x.race.ranks {
		x.forgive(rank) // the ring starts again here
	}
	x.enter(&x.writing)
	x.Release(x.rank)
}

// kill stops a rank where it is, and has the home evict it.
func (r *race) kill(rank int) {
	x := r.ranks[rank]
	x.stop()
	r.damaged = r.damaged || x.writing
	r.ranks[rank] = r.start(0, len(r.ranks), func(agent *racer) { agent.Evict(rank, true) })
}

func (r *race) run(random *rand.Rand, deaths map[int]int) {
	for step, x := 0, r.ranks[0]; ; step++ {
		if rank, ok := deaths[step]; ok && r.ranks[rank].rank == rank {
			r.kill(rank)
		}
		var ready []*racer
		for _, other := range r.ranks {
			if other.resume != nil && (!other.asleep || other.woken) {
				ready = append(ready, other)
			}
		}
		if len(ready) == 0 {
			return
		}
		if step > 100_000 {
			r.t.Fatalf("the ranks never come to rest")
		}
		if x.resume == nil || x.asleep || r.ranks[x.rank] != x || random.IntN(3) == 0 {
			x = ready[random.IntN(len(ready))]
		}
		if _, more := x.resume(); !more {
			x.resume = nil
		}
	}
}

func TestRaces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranks, wired := rapid.IntRange(2, 6).Draw(t, "ranks"), rapid.Bool().Draw(t, "wired")
		r := &race{t: t, mem: memory(ranks, !wired), wired: wired}
		calls := rapid.SliceOfN(rapid.Make[attempt](), 1, 6)
		for rank := range ranks {
			program := calls.Draw(t, "calls")
			r.ranks = append(r.ranks, r.start(rank, ranks, func(x *racer) {
				for _, c := range program {
					if c.Mode, c.Patience = c.Mode%3, c.Patience&7; wired && c.Mode == Read {
						c.Mode = Write
					}
					x.do(c)
				}
			}))
		}
		defer func() {
			for _, x := range r.ranks {
				x.stop()
			}
		}()
		deaths := rapid.MapOfN(rapid.IntRange(0, 40*ranks), rapid.IntRange(1, ranks-1), 0, 2).Draw(t, "deaths")
		r.run(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "schedule"), 0)), deaths)

		c := At(r.mem, ranks, !wired, nil, ID{})
		for rank, x := range r.ranks {
			if x.asleep || c.flags(rank) != 0 || c.Reads(rank) {
				t.Fatalf("rank %d is left waiting for a cell that is %v", rank, &c)
			}
		}
		if w := c.load(); w.state() != orphaned && (r.damaged || !w.idle()) {
			t.Fatalf("the cell is left %v; damaged: %v", w, r.damaged)
		}
	})
}

// TestBrokenWire fails each access in turn: every attempt must still return, and Err must tell.
func TestBrokenWire(t *testing.T) {
	broken := errors.New("broken")
	for good, whole := 0, false; !whole; good++ {
		accesses := 0
		c := Remote(&device{mem: memory(2, false), before: func() error {
			if accesses++; accesses > good {
				return broken
			}
			return nil
		}}, 0, nil, 1, 2, new(wakes), ID{})
		c.Try(1, Write)
		c.Reserve(1)
		c.Park(1)
		c.Expire(1)
		c.Enqueue(1, Write, Asleep)
		c.Step(1, Write)
		c.Abandon(0)
		c.Adopt(1, 0)
		c.Release(1)
		c.Cancel(1)
		if whole = accesses <= good; errors.Is(c.Err(), broken) == whole {
			t.Fatalf("%d of %d accesses worked, and Err is %v", good, accesses, c.Err())
		}
	}
}
