package window

import (
	"context"
	"time"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/transport"
)

// patience is how long a reader stays behind a writer that waits for other readers. Without a limit,
// two ranks that each hold a shared lock and want the other's would deadlock as soon as writers
// queue for both. It doubles with each writer that is passed, so that none starves.
type patience uint8

func (p *patience) get() time.Duration { return 20 * time.Millisecond << *p }
func (p *patience) double()            { *p = min(*p+1, 30) }
func (p *patience) reset()             { *p = 0 }

// acquire takes the lock of a peer whose header is mapped.
func (p *peer) acquire(cell *lock.Cell, mode lock.Mode) error {
	c := p.c
	if cell.Try(c.me, mode) == lock.Granted {
		p.patience.reset()
		return nil
	}
	c.waiters.RLock()
	defer c.waiters.RUnlock()
	if err := p.err(); err != nil {
		return err
	}
	purpose := c.purpose("a window's lock", p.rank)
	purpose.Detail = (*waker)(p)
	cell.Enqueue(c.me, mode, 0)
	w := c.n.Wait(c.event(eventLock, p.rank), purpose)
	defer w.End()
	for asleep := false; ; {
		if w.Sleepy() && !asleep {
			asleep = true
			cell.Sleep(c.me)
		}
		if err := p.err(); err != nil {
			return err // the lock is of no more use to anybody
		}
		if cell.Step(c.me, mode) == lock.Granted {
			p.patience.reset()
			return nil
		}
		if !asleep || mode == lock.Write {
			_ = w.Pause(context.Background())
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), p.patience.get())
		late := w.Pause(ctx) != nil
		if cancel(); late && cell.Bypass(c.me) {
			p.patience.double()
			return nil
		}
	}
}

func release(cell *lock.Cell, rank int, mode lock.Mode) {
	if mode == lock.Read {
		cell.Leave(rank)
	} else {
		cell.Release(rank)
	}
}

// waker is a peer as the cell of its lock, and a report of waits, see it.
type waker peer

func (home *waker) Wake(rank int, proxied bool) {
	switch c := home.c; {
	case proxied && home.rank == c.me:
		c.server.desk.Schedule(rank)
	case proxied:
		c.g.Post(home.rank, transport.Header{Kind: kindNudge, X: uint64(rank)}, nil, 0)
	case rank == c.me:
		c.n.Wake(c.event(eventLock, home.rank))
	default:
		c.g.Post(rank, transport.Header{Kind: kindWake, X: uint64(home.rank)}, nil, 0)
	}
}

func (home *waker) Detail(uint64) string {
	if m := home.mapping.Load(); m != nil {
		return "it is " + m.cell.String()
	}
	return errFreed.Error()
}
