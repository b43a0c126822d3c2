package window

import (
	"cmp"
	"fmt"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Each rank counts the Posts and the Completes of each other that name it. A call waits until such a
// count has caught up with its own count of Starts or Posts.

// Post exposes this rank's part to the origins, until Wait or Test ends that. It does not wait.
func (w *Window[T]) Post(origins []int, a ...Assert) error {
	c := w.core()
	call := c.group().Begin("window.Post", -1)
	return call.End(0, c.post(origins, a))
}

// Start opens an epoch on the targets, until Complete. It does not wait: the first operation on a
// target waits for that target's Post.
func (w *Window[T]) Start(targets []int, a ...Assert) error {
	c := w.core()
	call := c.group().Begin("window.Start", -1)
	return call.End(0, c.start(targets, a))
}

// Complete ends the epoch of Start, even if it fails. Its operations are then complete locally.
func (w *Window[T]) Complete() error {
	c := w.core()
	call := c.group().Begin("window.Complete", -1)
	return call.End(0, c.complete())
}

// Wait returns once every origin of Post has called Complete or failed, and ends the exposure. The
// origins' operations on this rank are then complete.
func (w *Window[T]) Wait() error {
	c := w.core()
	call := c.group().Begin("window.Wait", -1)
	_, err := c.endExposure(true)
	return call.End(0, err)
}

// Test is [Window.Wait], but reports false instead of waiting.
func (w *Window[T]) Test() (bool, error) {
	c := w.core()
	call := c.group().Begin("window.Test", -1)
	done, err := c.endExposure(false)
	return done, call.End(0, err)
}

// list appends the peers of some ranks, which must differ. The caller holds mu.
func (c *core) list(peers []*peer, ranks []int) ([]*peer, error) {
	c.listing++
	for _, rank := range ranks {
		if rank == comm.ProcNull {
			continue
		}
		p, err := c.peer(rank)
		if err == nil && p.listed == c.listing {
			err = fmt.Errorf("%w: the rank is listed twice", rma.ErrArg)
		}
		if err != nil {
			return peers[:0], blame(rank, err)
		}
		p.listed, peers = c.listing, append(peers, p)
	}
	return peers, nil
}

func (c *core) post(origins []int, asserts []Assert) error {
	if _, err := joinAsserts(asserts); cmp.Or(c.err(), err) != nil {
		return cmp.Or(c.err(), err)
	}
	if err := c.expose(origins); err != nil {
		return err
	}
	for _, rank := range origins {
		if rank == comm.ProcNull {
			continue
		}
		p := &c.peers[rank]
		// An origin that is out of reach is for Wait to report.
		if m, err := p.mapped(); m != nil {
			c.raise(&m.header, rank, c.postsOf(c.me))
		} else if err == nil {
			c.g.Post(rank, transport.Header{Kind: kindPost}, nil, transport.Quiet)
		}
	}
	return nil
}

func (c *core) expose(origins []int) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exposed || c.mode.Load() == modeFence {
		return c.wrongEpoch(needIdle)
	}
	if c.origins, err = c.list(c.origins[:0], origins); err != nil {
		return err
	}
	for _, p := range c.origins {
		p.posts.Add(1)
	}
	if c.exposed = true; c.mode.Load() == modeFenced {
		c.mode.Store(modeNone)
	}
	return nil
}

func (c *core) start(targets []int, asserts []Assert) error {
	all, err := joinAsserts(asserts)
	if err = cmp.Or(c.err(), err); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.idle() {
		return c.wrongEpoch(needIdle)
	}
	if c.opened, err = c.list(c.opened[:0], targets); err != nil {
		return err
	}
	gate := uint32(gateStarted)
	if all&NoCheck != 0 {
		gate = gateOpen
	}
	for _, p := range c.opened {
		p.starts.Add(1)
		p.gate.Store(gate)
	}
	c.mode.Store(modeStart)
	return nil
}

func (c *core) complete() (first error) {
	if err := c.synchronising(); err != nil {
		return err
	}
	if err := c.leave(modeStart, "a Start"); err != nil {
		return err
	}
	// Only a reply tells of a range error in a dynamic window.
	how := completion{remote: c.flavor == FlavorDynamic, flags: flagComplete}
	for _, p := range c.opened {
		m, err := p.mapped()
		if m != nil {
			if l := p.line.Load(); l != nil {
				err = l.flush(remotely)
			}
			c.raise(&m.header, p.rank, c.completesOf(c.me))
		} else if err == nil {
			_, err = p.link().urge(how)
		}
		first = cmp.Or(first, blame(p.rank, cmp.Or(err, c.g.Gone(p.rank))))
	}
	how.flags = 0
	first = cmp.Or(first, c.flushLinks(how))
	c.closeGates()
	c.endAccess()
	return first
}

func (c *core) endExposure(wait bool) (done bool, err error) {
	if err := c.err(); err != nil {
		return false, err
	}
	if !wait {
		c.n.Poll()
	}
	for next := 0; ; {
		p, err := c.nextOrigin(&next)
		if p == nil {
			return err == nil, err
		}
		if !wait {
			return false, nil
		}
		// A failure is reported once all the other origins are done.
		if _ = c.awaitCount("a window's Complete", p.rank, c.completesOf(p.rank), p.posts.Load()); c.g.Err() != nil {
			return false, c.g.Err()
		}
	}
}

// nextOrigin returns the first live origin, from number *next on, that has yet to call Complete. If
// there is none it ends the exposure, and returns the error of an origin that failed before it did.
func (c *core) nextOrigin(next *int) (*peer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.exposed {
		return nil, c.wrongEpoch("a Post")
	}
	for ; *next < len(c.origins); *next++ {
		p := c.origins[*next]
		if done, err := c.counted(p.rank, c.completesOf(p.rank), p.posts.Load()); !done && err == nil {
			return p, nil
		}
	}
	c.exposed = false
	for _, p := range c.origins {
		if _, err := c.counted(p.rank, c.completesOf(p.rank), p.posts.Load()); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
