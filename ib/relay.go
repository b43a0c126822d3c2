//go:build ib

package ib

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/ib/internal/verbs"

	"github.com/onesided/onesided/internal/transport"
)

// If two ranks' devices cannot reach each other, their link is relayed: the side channel carries its messages, and the
// target's CPU does its transfers. Its atomics go through the target's own device, so they exclude those of other ranks.
type relay struct {
	active    atomic.Bool
	unflushed atomic.Uint64 // counts the writes
	flushed   atomic.Uint64
	unpaid    chan struct{}  // has a value for each message that the peer has not given credit for
	delivered int            // guarded by inbox.delivering
	atomics   sync.WaitGroup // the peer's that are under way here

	mu      sync.Mutex
	ticket  uint64
	results map[uint64]chan []byte
}

type relayedMessage struct {
	from int
	wire []byte
}

// errUnfit marks the reasons to relay a link.
var errUnfit = errors.New("no route between the devices")

// fallBack relays a link that is not up.
func (l *link) fallBack(why error) {
	e := l.e
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause != nil {
		return
	}
	l.mail.connected.Store(false)
	l.dismantle(why)
	l.queuePairs = nil
	l.relay.active.Store(true)
	close(l.up)
	if e.cfg.Rank < l.rank {
		e.warning.Do(func() {
			fmt.Fprintf(os.Stderr, "onesided: rank %d cannot use %s with rank %d, and falls back to tcp for such peers: %v\n", e.cfg.Rank, e.path.Device, l.rank, why)
		})
	}
}

func (l *link) relayMessage(h *transport.Header, payload []byte, mode transport.Mode) bool {
	select {
	case l.relay.unpaid <- struct{}{}:
	default:
		if mode&transport.Wait == 0 {
			return false
		}
		var expired <-chan time.Time
		if mode&transport.Briefly != 0 {
			expired = time.After(transport.Moment)
		}
		select {
		case l.relay.unpaid <- struct{}{}:
		case <-expired:
			return false
		case <-l.down:
			return false
		}
	}
	wire := make([]byte, transport.HeaderSize, transport.HeaderSize+len(payload))
	h.Encode((*[transport.HeaderSize]byte)(wire))
	sent := !isClosed(l.down) && l.e.side.Send(l.rank, transport.Header{Kind: sideMessage}, append(wire, payload...), mode&^transport.More)
	if !sent {
		<-l.relay.unpaid
	}
	return sent
}

// deliverRelayed delivers a message. The caller holds inbox.delivering.
func (l *link) deliverRelayed(wire []byte) {
	var h transport.Header
	h.Decode((*[transport.HeaderSize]byte)(wire))
	l.e.cfg.Receiver.Deliver(l.rank, h, wire[transport.HeaderSize:])
	if l.relay.delivered++; l.relay.delivered%slotDebt == 0 {
		l.e.spawn(func() { l.tell(sideCredit, nil) })
	}
}

// ask has the peer do something, and returns its result.
func (l *link) ask(h transport.Header, payload []byte) ([]byte, error) {
	if isClosed(l.down) {
		return nil, l.err
	}
	r, result := &l.relay, make(chan []byte, 1)
	r.mu.Lock()
	if r.ticket++; r.results == nil {
		r.results = map[uint64]chan []byte{}
	}
	h.Y, r.results[r.ticket] = r.ticket, result
	r.mu.Unlock()
	l.e.side.Send(l.rank, h, payload, transport.Wait) // if it fails, the link is lost
	select {
	case b := <-result:
		return b, nil
	case <-l.down:
		return nil, l.err
	}
}

func (r *remote) relayTransfer(op verbs.Opcode, buffer []byte, offset uint64) error {
	for l := r.link; len(buffer) > 0; {
		address, key, left := r.locate(offset)
		n := min(len(buffer), left, l.e.side.MaxPayload())
		if op == verbs.Read {
			data, err := l.ask(transport.Header{Kind: sideRead, X: address, B: key, A: uint32(n)}, nil)
			if err != nil {
				return err
			}
			copy(buffer[:n], data)
		} else if isClosed(l.down) || !l.e.side.Send(l.rank, transport.Header{Kind: sideWrite, X: address, B: key}, buffer[:n], transport.Wait) {
			return l.loss()
		} else {
			l.relay.unflushed.Add(1)
		}
		buffer, offset = buffer[n:], offset+uint64(n)
	}
	return nil
}

func (l *link) relayFlush() (err error) {
	if writes := l.relay.unflushed.Load(); writes > l.relay.flushed.Load() || isClosed(l.down) {
		if _, err = l.ask(transport.Header{Kind: sideRead}, nil); err == nil {
			l.relay.flushed.Store(writes) // a smaller number from a slower goroutine only costs a flush
		}
	}
	return err
}

func (r *remote) relayAtomic(op verbs.Opcode, offset, operand, swap uint64) (uint64, error) {
	address, key, _ := r.locate(offset)
	result, err := r.link.ask(transport.Header{Kind: sideAtomic, X: address, B: key, A: uint32(op)}, order.AppendUint64(order.AppendUint64(nil, operand), swap))
	if err != nil {
		return 0, err
	}
	return order.Uint64(append(result, make([]byte, wordSize)...)), nil
}

// onRelayed takes a message of a relayed link, and reports whether it is sound. It does not wait.
func (l *link) onRelayed(h transport.Header, payload []byte) (ok bool) {
	e := l.e
	answer := func(result []byte) {
		e.side.Send(l.rank, transport.Header{Kind: sideResult, Y: h.Y}, result, transport.Wait)
	}
	l.mu.Lock() // so that nothing is written once the link is severed
	defer l.mu.Unlock()
	switch op := verbs.Opcode(h.A); {
	case l.cause != nil:
		return true
	case h.Kind == sideMessage && len(payload) >= transport.HeaderSize:
		e.inbox.mu.Lock()
		e.inbox.messages = append(e.inbox.messages, relayedMessage{l.rank, bytes.Clone(payload)})
		e.inbox.mu.Unlock()
		signal(e.inbox.relayed)
		return true
	case h.Kind == sideCredit:
		ok = len(l.relay.unpaid) >= slotDebt
		for i := 0; ok && i < slotDebt; i++ {
			<-l.relay.unpaid
		}
	case h.Kind == sideWrite:
		mem, exposed := e.registry.access(h.B, h.X, len(payload))
		if ok = exposed != nil; ok {
			copy(mem, payload)
			e.registry.release(exposed)
		}
	case h.Kind == sideRead && h.A == 0:
		e.spawn(func() { answer(nil) })
		return true
	case h.Kind == sideRead && int64(h.A) <= int64(e.side.MaxPayload()):
		mem, exposed := e.registry.access(h.B, h.X, int(h.A))
		if ok = exposed != nil; ok {
			data := bytes.Clone(mem)
			e.registry.release(exposed)
			e.spawn(func() { answer(data) })
		}
	case h.Kind == sideAtomic && len(payload) == 2*wordSize && h.X%wordSize == 0 && (op == verbs.FetchAdd || op == verbs.CompareAndSwap):
		own, operand, swap := remote{link: &e.links[e.cfg.Rank], chunks: chunks{h.X, 30, []uint32{h.B}}}, order.Uint64(payload), order.Uint64(payload[wordSize:])
		_, exposed := e.registry.access(h.B, h.X, wordSize)
		if ok = exposed != nil; ok {
			l.relay.atomics.Add(1)
			e.spawn(func() { // it runs, as the link is severed before the endpoint stops
				old, err := own.atomic(op, 0, operand, swap)
				e.registry.release(exposed)
				if l.relay.atomics.Done(); err != nil {
					l.sever(err)
				} else {
					answer(order.AppendUint64(nil, old))
				}
			})
		}
	case h.Kind == sideResult:
		l.relay.mu.Lock()
		defer l.relay.mu.Unlock()
		if ok = l.relay.results[h.Y] != nil; ok {
			l.relay.results[h.Y] <- bytes.Clone(payload)
			delete(l.relay.results, h.Y)
		}
	}
	return ok
}

// serveRelayed delivers for the side channel, which must not call the layer above.
func (e *endpoint) serveRelayed() {
	for {
		select {
		case <-e.stop:
			return
		case <-e.inbox.relayed:
			source{e}.Drain()
			e.cfg.Served.Call()
		}
	}
}
