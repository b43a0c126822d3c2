//go:build ib

package ib

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/rma"
)

// link is the connection to one peer, or to this rank itself.
//
// Either end begins by sending an offer, and the other answers with its own. An end that has both
// offers connects its queue pairs and says that it is ready. Once it hears the same it reads from the other end, to
// try the path, and says that it has. It sends on the queue pairs once it hears that too. If either end finds no path, both relay.
type link struct {
	e       *endpoint
	rank    int
	address address

	dialed        atomic.Bool
	offered       chan offer
	ready, probed chan struct{}     // the peer has said so
	unfit         chan error        // the peer has said so
	outcome       chan verbs.Status // of the first work before the link is up
	relay         relay
	sideLost      chan error
	isUp          atomic.Bool // the fields below it no longer change
	up, down      chan struct{}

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
	l.probed, l.outcome = make(chan struct{}, 1), make(chan verbs.Status, probeReads)
	l.sideLost, l.unfit = make(chan error, 1), make(chan error, 1)
	l.relay.unpaid = make(chan struct{}, creditCount)
	l.up, l.down = make(chan struct{}), make(chan struct{})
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
	partition, ok := e.partitions.common(l.address.Partitions, e.cfg.Rank < l.rank)
	if !ok {
		return ours, fmt.Errorf("%w: their ports are full members of no common partition", errUnfit)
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
			Inline: e.options.inline, Port: e.path.Port.Number, PKeyIndex: partition,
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
			Global:       e.address.Ethernet || e.address.NeedsGlobal || l.address.NeedsGlobal || l.address.LID == 0 || [8]byte(l.address.GID[:]) != [8]byte(e.address.GID[:]),
			MTU:          int(min(l.address.MTU, e.address.MTU)),
			ServiceLevel: e.options.serviceLevel, TrafficClass: e.options.trafficClass, AckTimeout: e.options.ackTimeout,
			ReadsOut: int(min(e.address.ReadsOut, l.address.ReadsIn)), ReadsIn: int(min(e.address.ReadsIn, l.address.ReadsOut)),
			Number: theirs.Numbers[i], SendSerial: ours.Serial, ReceiveSerial: theirs.Serial,
		})
		if err != nil {
			return fmt.Errorf("%w: %w (from GID %d; RMA_IB_GID_INDEX chooses another)", errUnfit, err, e.path.GIDIndex)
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
	switch {
	case isClosed(l.down):
	case !l.isUp.Load() && !l.e.cfg.Forced:
		l.noteOutcome(status)
	case l.e.portDown.Load():
		l.severAfter(sideGrace, l.e.fault(fmt.Errorf("port %d is down", l.e.path.Port.Number)))
	default:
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
	l.dismantle(l.err)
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

// dismantle frees what build has made. The caller holds mu.
func (l *link) dismantle(err error) {
	for _, qp := range l.queuePairs {
		qp.destroy(err)
	}
	l.e.registry.free(l.buffers)
	l.e.registry.free(l.landing)
}
