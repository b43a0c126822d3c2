package contend

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/onesided/onesided/window"
)

const (
	// block is how many locks a fast loop takes between looks at the clock, as the C peer's does.
	block = 16

	// slowLock is the time per lock from which two clock readings for each cost too little to matter.
	slowLock = 4 * time.Microsecond

	// finished is a bit of a counter, by which the first worker whose time is up stops the others.
	finished = 1 << 62
)

// A guarded is a counter and the lock that guards it.
type guarded struct {
	lock       Locker
	reader     RWLocker // nil if the lock is none
	home, disp int
	away       int // 1 unless this rank is the lock's home
}

// A worker is one goroutine's loop and its tally.
type worker struct {
	Config
	counters     *window.Window[int64]
	targets      []guarded
	picks        []uint32 // nil unless some targets are more likely
	empty, reads bool
	start        time.Time

	random     rand.PCG
	value      [1]int64
	mark       int64 // bits to set in a counter
	locks      int64
	worst      time.Duration
	waits      [2]histogram // by guarded.away
	increments int64
}

func (w *worker) now() time.Duration { return time.Since(w.start) }

// run takes locks in blocks until the time is up. It times the first wait of each block, which
// stands for all of them; after a slow block it times every wait.
func (w *worker) run(ctx context.Context) error {
	slow := true
	for began := time.Duration(0); began < w.Duration && w.value[0] < finished; {
		take := w.sampledBlock
		if slow || w.Hold > 0 || w.Think > 0 {
			take = w.timedBlock
		}
		ended, err := take(ctx, began)
		if err != nil {
			return err
		}
		slow, began = ended-began >= block*slowLock, ended
	}
	if w.value[0] >= finished {
		return nil
	}
	asked := w.now()
	if err := w.targets[0].lock.Lock(ctx); err != nil {
		return err
	}
	w.mark, w.worst = finished, max(w.worst, w.now()-asked)
	return w.completeUntimed()
}

// completeUntimed ends a turn with the first lock, whose wait is not timed.
func (w *worker) completeUntimed() error {
	g := &w.targets[0]
	err := w.inside(g, false)
	w.compute(w.Hold)
	w.locks++
	return errors.Join(err, g.lock.Unlock())
}

func (w *worker) sampledBlock(ctx context.Context, began time.Duration) (ended time.Duration, err error) {
	var granted time.Duration
	for i := range block {
		g, reads := w.pick(), w.reads && w.onlyReads()
		if err := g.enter(ctx, reads); err != nil {
			return 0, err
		}
		if i == 0 {
			granted = w.now()
			w.waits[g.away].add(granted-began, block)
		}
		if err := g.exit(reads, w.inside(g, reads)); err != nil {
			return 0, err
		}
	}
	ended = w.now()
	w.locks += block
	w.worst = max(w.worst, granted-began, ended-granted) // the rest of the block bounds the untimed waits
	return ended, nil
}

func (w *worker) timedBlock(ctx context.Context, _ time.Duration) (ended time.Duration, err error) {
	asked := w.now()
	for range block {
		g, reads := w.pick(), w.reads && w.onlyReads()
		if err := g.enter(ctx, reads); err != nil {
			return 0, err
		}
		granted := w.now()
		err := w.inside(g, reads)
		w.compute(w.Hold)
		if err := g.exit(reads, err); err != nil {
			return 0, err
		}
		w.locks++
		w.waits[g.away].add(granted-asked, 1)
		w.worst = max(w.worst, granted-asked)
		w.compute(w.Think)
		if asked = w.now(); asked >= w.Duration {
			break
		}
	}
	return asked, nil
}

func (w *worker) pick() *guarded {
	if len(w.targets) == 1 {
		return &w.targets[0]
	}
	return w.pickAtRandom()
}

func (w *worker) pickAtRandom() *guarded {
	if w.picks != nil {
		return &w.targets[w.picks[w.random.Uint64()>>32*uint64(len(w.picks))>>32]]
	}
	return &w.targets[w.random.Uint64()>>32*uint64(len(w.targets))>>32]
}

func (w *worker) onlyReads() bool { return w.random.Uint64()%10 != 0 }

func (g *guarded) enter(ctx context.Context, reads bool) error {
	if reads && g.reader != nil {
		return g.reader.RLock(ctx)
	}
	return g.lock.Lock(ctx)
}

// exit unlocks, and returns the error of the critical section if there is one.
func (g *guarded) exit(reads bool, inside error) (err error) {
	if reads && g.reader != nil {
		err = g.reader.RUnlock()
	} else {
		err = g.lock.Unlock()
	}
	if inside != nil {
		return inside
	}
	return err
}

// inside is the critical section. It loses updates unless the lock excludes.
func (w *worker) inside(g *guarded, reads bool) error {
	if w.empty {
		return nil
	}
	if err := w.counters.Get(w.value[:], g.home, g.disp); err != nil {
		return err
	}
	if err := w.counters.Flush(g.home); err != nil || reads {
		return err
	}
	w.value[0] = (w.value[0] + 1) | w.mark
	w.increments++
	if err := w.counters.Put(w.value[:], g.home, g.disp); err != nil {
		return err
	}
	return w.counters.Flush(g.home)
}

// compute keeps the CPU busy for d.
func (w *worker) compute(d time.Duration) {
	if d > 0 {
		for end := w.now() + d; w.now() < end; {
		}
	}
}
