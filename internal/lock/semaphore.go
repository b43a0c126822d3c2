package lock

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/onesided/onesided/internal/transport"
)

// A semaphore is the home's count of the permits that each rank has, and its queue.
type semaphore struct {
	taken   int64
	holders map[int]int64
	queue   []taker
	name    []byte
}

type taker struct {
	member
	n int64
}

// Take takes n permits, and reports whether it has. Unless wait, it takes them only if nobody is waiting.
func (c *Client) Take(ctx context.Context, n int64, wait bool) (bool, error) {
	v := verbTryTake
	if wait {
		v = verbTake
	}
	err := c.awaitRoom(ctx)
	if err != nil {
		return false, err
	}
	o, err := c.call(ctx, v, permits, uint64(n))
	return o.Result == Granted, err
}

// Give undoes Take. Unless wait, the permits may come back after its return.
func (c *Client) Give(n int64, wait bool) (err error) {
	if wait {
		_, err = c.call(context.Background(), verbGive, permits, uint64(n))
	} else {
		c.table.post(c.address(), verbGive, 0, uint64(n), 0)
	}
	return err
}

func (s *semaphore) add(rank int, n int64) {
	n = max(n, -s.holders[rank])
	s.taken += n
	store(&s.holders, rank, s.holders[rank]+n)
}

func (s *Server) serveSemaphore(from int, q *transport.Header, name []byte) {
	sem, me, n := &s.semaphore, member{from, q.Y}, int64(q.X&math.MaxInt64)
	switch v := verb(q.Code); {
	case v == verbTake, v == verbTryTake && len(sem.queue) == 0 && n <= s.table.Permits-sem.taken:
		sem.queue, sem.name = append(sem.queue, taker{me, n}), append(sem.name[:0], name...)
		me.ticket = 0
	case v == verbStopTaking:
		sem.queue = slices.DeleteFunc(sem.queue, func(t taker) bool { return t.member == member{from, q.X} })
	case v == verbGive:
		sem.add(from, -n)
	case v == verbStatus:
		status := fmt.Appendf(nil, "%d of %d permits are taken, and %d calls wait", sem.taken, s.table.Permits, len(sem.queue))
		s.table.g.Post(from, transport.Header{Kind: kindAnswer, Y: q.Y}, status, 0)
		return
	}
	s.grantPermits()
	s.acknowledge(me)
}

func (s *Server) grantPermits() {
	for sem := &s.semaphore; len(sem.queue) > 0 && sem.queue[0].n <= s.table.Permits-sem.taken; sem.queue = sem.queue[1:] {
		t := sem.queue[0]
		sem.add(t.rank, t.n)
		s.post(t.rank, transport.Header{Kind: kindAnswer, Flags: uint8(permits), Code: uint16(Granted), X: uint64(t.n), Y: t.ticket}, sem.name)
	}
}

func (s *Server) evictFromSemaphore(rank int) {
	sem := &s.semaphore
	sem.add(rank, math.MinInt64)
	sem.queue = slices.DeleteFunc(sem.queue, func(t taker) bool { return t.rank == rank })
	s.grantPermits()
}
