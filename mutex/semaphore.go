package mutex

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/rma"
)

// Semaphore is a weighted semaphore for the goroutines of all ranks. It is fair: calls get their permits in the
// order in which they came, so a large one holds up later small ones.
//
// Permits belong to the rank. They come back when it dies, leaves, or frees the semaphore. Rank 0 keeps the count,
// which moves as a mutex does; the order of the calls that wait then begins anew.
type Semaphore set

// CreateSemaphore makes a semaphore with at least one permit. It is collective, and all ranks give the same
// number. Of the options, only [NoFlush] has an effect.
func CreateSemaphore(c *comm.Comm, permits int64, opts ...Option) (*Semaphore, error) {
	var status error
	if permits < 1 {
		status = fmt.Errorf("%w: %d permits; a semaphore needs at least 1", rma.ErrArg, permits)
	}
	s, err := create("mutex.CreateSemaphore", c, 0, lock.Config{Permits: permits}, status, opts)
	return (*Semaphore)(s), err
}

// call makes a call about n permits. Its step runs only if n is not 0.
func (s *Semaphore) call(ctx context.Context, op string, n int64, step func(*Mutex, *atomic.Int64) error) error {
	if (*set)(s).group() == nil {
		return group.Named(op, -1, errNil)
	}
	return s.homes[0].mutex(0).call(ctx, op, func(m *Mutex) error {
		if n < 0 || n > s.locks.Permits {
			return fmt.Errorf("%w: %d permits of a semaphore that has %d", rma.ErrArg, n, s.locks.Permits)
		}
		if err := checkContext(ctx); err != nil || n == 0 {
			return err
		}
		return step(m, &m.details().permits)
	})
}

// Acquire waits for n permits until ctx ends. After an error it has taken none. More than the semaphore has is rma.ErrArg.
func (s *Semaphore) Acquire(ctx context.Context, n int64) error {
	_, err := s.take(ctx, "mutex.Acquire", n, true)
	return err
}

// TryAcquire takes n permits, if they are free and nobody waits.
func (s *Semaphore) TryAcquire(n int64) (bool, error) {
	return s.take(context.Background(), "mutex.TryAcquire", n, false)
}

func (s *Semaphore) take(ctx context.Context, op string, n int64, wait bool) (ok bool, err error) {
	err = s.call(ctx, op, n, func(m *Mutex, held *atomic.Int64) (err error) {
		if ok, err = m.cell.Take(ctx, n, wait); ok {
			held.Add(n)
		}
		return err
	})
	return err == nil && (ok || n == 0), err
}

// Release gives back n of this rank's permits. More than it has is [ErrNotHeld], and releases none. It completes
// operations as [Mutex.Unlock] does.
func (s *Semaphore) Release(n int64) error {
	if (*set)(s).group() != nil {
		s.homes[0].flush()
	}
	return s.call(context.Background(), "mutex.Release", n, func(m *Mutex, held *atomic.Int64) error {
		for {
			if have := held.Load(); have < n {
				return tooFew{have, n}
			} else if held.CompareAndSwap(have, have-n) {
				return settled(m.cell.Give(n, true))
			}
		}
	})
}

// tooFew is ErrNotHeld for permits.
type tooFew struct{ have, want int64 }

func (e tooFew) Error() string {
	return fmt.Sprintf("this rank has %d permits, not %d", e.have, e.want)
}
func (tooFew) Unwrap() error { return ErrNotHeld }

// Free is [Group.Free]. This rank's permits come back.
func (s *Semaphore) Free() error { return (*set)(s).free() }

// Close is [Group.Close]. This rank's permits come back.
func (s *Semaphore) Close() error { return (*set)(s).close() }
