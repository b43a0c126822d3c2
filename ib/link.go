//go:build ib

package ib

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// link is the connection to one peer, or to this rank itself.
//
// Either end begins by sending an offer, and the other answers with its own. An end that has both
// offers connects its queue pairs and says that it is ready. It sends on them once it hears the same.
type link struct {
	e       *endpoint
	rank    int
	address address

	dialed   atomic.Bool
	offered  chan offer
	ready    chan struct{}
	sideLost chan error
	isUp     atomic.Bool // the fields below it no longer change
	up, down chan struct{}

	mu            sync.Mutex
	cause         error
	err           error // wraps cause; set before down is closed
	queuePairs    []*queuePair
	theirs        offer
	buffers       *block // the receive slots and the staging rings
	landing       *block // where the peer writes long payloads
	mail          mail
	nextQueuePair atomic.Uint32
}

func (l *link) init(e *endpoint, rank int) {
	l.e, l.rank = e, rank
	l.offered, l.ready = make(chan offer, 1), make(chan struct{}, 1)
	l.sideLost = make(chan error, 1)
	l.up, l.down = make(chan struct{}), make(chan struct{})
}

func (l *link) dial() {
	if l.dialed.Load() || l.dialed.Swap(true) {
		return
	}
	l.e.spawn(func() {
		select {
		case <-l.e.started:
		case <-l.down:
			return
		}
		if err := l.handshake(); err != nil {
			err = fmt.Errorf("world rank %d cannot connect %s to world rank %d: %w", l.e.cfg.Rank, l.e.path.Device, l.rank, err)
			l.tell(sideRefusal, []byte(err.Error()))
			l.sever(err)
		}
	})
}

// await returns once the link is up, or lost.
func (l *link) await() error {
	if l.isUp.Load() {
		return nil
	}
	l.dial()
	select {
	case <-l.up:
		return nil
	case <-l.down:
		return l.err
	}
}

// tell needs no result: if the side channel fails, it reports the peer lost.
func (l *link) tell(kind uint8, payload []byte) {
	if l.address.Pairs != 0 {
		l.e.side.Send(l.rank, transport.Header{Kind: kind}, payload, transport.Wait)
	}
}

func (l *link) handshake() error {
	if l.address.Pairs == 0 {
		return errors.New("the peer has no verbs address")
	}
	ours, err := l.build()
	if err != nil {
		return err
	}
	l.tell(sideOffer, encode(nil, ours))
	select {
	case theirs := <-l.offered:
		if err := l.connect(ours, theirs); err != nil {
			return err
		}
	case <-l.down:
		return nil
	}
	l.tell(sideReady, nil)
	select {
	case <-l.ready:
		l.open()
	case <-l.down:
	}
	return nil
}

// loopBack connects each queue pair to itself.
func (l *link) loopBack() error {
	l.address = l.e.address
	l.dialed.Store(true)
	ours, err := l.build()
	if err == nil {
		err = l.connect(ours, ours)
	}
	if err == nil {
		l.open()
	}
	return err
}

// linkMemory returns the locked memory of a link with this many queue pairs, but for theirs.
func linkMemory(pairs int) int { return slotCount*slotSize + (pairs+1)*ringSize }

// build makes this end, with its receives posted. After an error, sever frees what was made.
func (l *link) build() (ours offer, err error) {
	e := l.e
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause != nil {
		return ours, l.cause
	}
	pairs := int(min(l.address.Pairs, e.address.Pairs))
	if l.landing, err = e.registry.allocate(ringSize, verbs.Transfer); err != nil {
		return ours, err
	}
	if l.buffers, err = e.registry.allocate(linkMemory(pairs)-ringSize, verbs.Local); err != nil {
		return ours, err
	}
	queuePairs := make([]*queuePair, 0, pairs)
	for i := 0; i < pairs && err == nil; i++ {
		config := verbs.PairConfig{
			Sends: e.outbox.queue, Receives: e.inbox.queue, SendDepth: e.depth,
			Inline: e.options.inline, Port: e.path.Port.Number, PKeyIndex: e.options.pkeyIndex,
		}
		if i == 0 {
			config.ReceiveDepth = slotCount
		}
		var pair *verbs.Pair
		err = e.registry.withRoom(func() (err error) {
			pair, err = e.device.NewPair(config)
			return err
		})
		if err == nil {
			e.counts.pairs.Add(1)
			ours.Numbers[i] = pair.Number
			queuePairs = append(queuePairs, newQueuePair(l, i, pair, l.buffers.mem[slotCount*slotSize+i*ringSize:][:ringSize]))
		}
	}
	if l.queuePairs = queuePairs; err != nil {
		return ours, err
	}
	ours.Serial = rand.Uint32N(1 << 24)
	ours.Key, ours.Landing = l.landing.RemoteKey, verbs.Address(l.landing.mem)
	return ours, l.mail.init(l)
}

func (l *link) connect(ours, theirs offer) error {
	e := l.e
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause != nil {
		return l.cause
	}
	l.theirs = theirs
	for i, qp := range l.queuePairs {
		err := qp.pair.Connect(verbs.Route{
			Port: e.path.Port.Number, GIDIndex: e.path.GIDIndex, GID: l.address.GID, LID: l.address.LID,
			// Inside one InfiniBand subnet, the LID is enough.
			Global:       e.address.Ethernet || l.address.LID == 0 || [8]byte(l.address.GID[:]) != [8]byte(e.address.GID[:]),
			MTU:          int(min(l.address.MTU, e.address.MTU)),
			ServiceLevel: e.options.serviceLevel, TrafficClass: e.options.trafficClass, AckTimeout: e.options.ackTimeout,
			ReadsOut: int(min(e.address.ReadsOut, l.address.ReadsIn)), ReadsIn: int(min(e.address.ReadsIn, l.address.ReadsOut)),
			Number: theirs.Numbers[i], SendSerial: ours.Serial, ReceiveSerial: theirs.Serial,
		})
		if err != nil {
			return fmt.Errorf("%w (from GID %d; RMA_IB_GID_INDEX chooses another)", err, e.path.GIDIndex)
		}
	}
	l.mail.connected.Store(true)
	return nil
}

func (l *link) open() {
	l.isUp.Store(true)
	close(l.up)
	qp := l.queuePairs[0]
	qp.mu.Lock()
	defer qp.mu.Unlock()
	l.mail.repay()
}

// failed gives the peer up after a completion with an error.
func (l *link) failed(status verbs.Status) {
	if !isClosed(l.down) {
		l.severAfter(sideGrace, fmt.Errorf("%s: work for world rank %d failed: %v (status %d)", l.e.path.Device, l.rank, status, uint32(status)))
	}
}

// abandon is sever for a caller that holds a queue pair's lock.
func (l *link) abandon(err error) {
	l.e.spawn(func() { l.sever(fmt.Errorf("%s: work for world rank %d failed: %w", l.e.path.Device, l.rank, err)) })
}

// sever gives the peer up. On return, even of a second call, its queue pairs are destroyed.
func (l *link) sever(cause error) { l.severAfter(0, cause) }

// sideGrace is how long the side channel gets to say why work failed. Only it can tell a peer that
// has ended, or has evicted this rank, from one that is out of reach.
const sideGrace = 2 * time.Second

// severAfter is sever, but reports the side channel's cause instead if that comes within grace.
func (l *link) severAfter(grace time.Duration, cause error) {
	e := l.e
	l.mu.Lock()
	if l.cause != nil {
		l.mu.Unlock()
		return
	}
	l.cause, l.err = cause, fmt.Errorf("%w: %w", rma.ErrRankFailed, cause)
	for _, qp := range l.queuePairs {
		qp.destroy(l.err)
	}
	e.registry.free(l.buffers)
	e.registry.free(l.landing)
	close(l.down)
	l.mu.Unlock()
	if l.rank != e.cfg.Rank && !e.closing.Load() {
		e.spawn(func() {
			if grace > 0 {
				select {
				case cause = <-l.sideLost:
				case <-time.After(grace):
				case <-e.stop:
				}
			}
			e.side.Evict(l.rank, cause)
			e.report(l, cause)
		})
	}
}

// sideReceiver is the endpoint as its side channel sees it. It never calls the layer above, so
// connections are made even while a delivery waits for one.
type sideReceiver endpoint

func (*sideReceiver) Place(int, transport.Header, int) []byte { return nil }

func (r *sideReceiver) Deliver(from int, h transport.Header, payload []byte) {
	l := &r.links[from]
	switch h.Kind {
	case sideOffer:
		var theirs offer
		if _, err := binary.Decode(payload, order, &theirs); err != nil {
			l.sever(fmt.Errorf("its offer of queue pairs is %w", errMalformed))
			return
		}
		select {
		case l.offered <- theirs:
		default:
		}
		l.dial()
	case sideReady:
		signal(l.ready)
	case sideRefusal:
		l.sever(errors.New(string(payload)))
	}
}

func (r *sideReceiver) Lost(peer int, cause error) {
	r.links[peer].sideLost <- cause
	r.links[peer].sever(cause)
}
