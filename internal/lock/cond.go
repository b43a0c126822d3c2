package lock

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/onesided/onesided/internal/transport"
)

// A condition is a queue of waiters at its mutex's home. Its name is the mutex's, and then its number.
//
// A signal may be lost with the rank that sends it, gets it, or keeps the queue. So at any failure every waiter wakes.

func (c *Client) condition(n int) address {
	return address{c.id, binary.LittleEndian.AppendUint64(slices.Clip(c.Name()), uint64(n))}
}

// A Listing is a place in a condition's queue.
type Listing struct {
	client  *Client
	at      address
	pending *call
	ticket  uint64
}

// Enlist returns once a later signal can find this waiter. Then the caller must call Await.
func (c *Client) Enlist(ctx context.Context, n int) (Listing, error) {
	pending := c.table.calls.begin(nil)
	l := Listing{c, c.condition(n), pending, pending.ticket}
	_, err := c.callAt(ctx, l.at, verbEnlist, Write, l.ticket)
	if err != nil {
		l.Decline()
	}
	return l, err
}

// Await waits for a signal. After an error, the caller must call Decline.
func (l Listing) Await(ctx context.Context) error {
	_, err := l.client.awaitAnswer(ctx, l.pending, "a condition")
	if errors.Is(err, ErrMoving) {
		return nil
	}
	return err
}

// Decline leaves the queue, or else passes on the signal that the waiter has got.
func (l Listing) Decline() {
	l.client.table.calls.drop(l.ticket)
	l.client.table.post(l.at, verbDelist, 0, l.ticket, 0)
}

// Signal wakes the first waiter of a condition, or all.
func (c *Client) Signal(n int, all bool) error {
	v := verbSignal
	if all {
		v = verbBroadcast
	}
	_, err := c.callAt(context.Background(), c.condition(n), v, Write, 0)
	return err
}

func (s *Server) serveCondition(from int, q *transport.Header, name []byte) {
	waiter, queue, woken := member{from, q.X}, s.conditions[string(name)], 0
	switch verb(q.Code) {
	case verbEnlist:
		queue = append(queue, waiter)
	case verbDelist:
		if i := slices.Index(queue, waiter); i >= 0 {
			queue = slices.Delete(queue, i, i+1)
			break
		}
		fallthrough
	case verbSignal:
		woken = min(len(queue), 1)
	case verbBroadcast:
		woken = len(queue)
	default:
		s.wakeConditions()
		return
	}
	if s.acknowledge(queue[:woken]...); len(queue) > woken {
		store(&s.conditions, string(name), queue[woken:])
	} else {
		delete(s.conditions, string(name))
	}
	s.acknowledge(member{from, q.Y})
}

func (s *Server) wakeConditions() {
	for _, queue := range s.conditions {
		s.acknowledge(queue...)
	}
	s.conditions = nil
}
