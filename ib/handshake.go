//go:build ib

package ib

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onesided/onesided/ib/internal/verbs"

	"github.com/onesided/onesided/internal/transport"
)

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
		if err := l.handshake(); errors.Is(err, errUnfit) && !l.e.cfg.Forced {
			l.tell(sideUnfit, []byte(strings.TrimPrefix(err.Error(), errUnfit.Error()+": ")))
			l.fallBack(err)
		} else if err != nil {
			err = fmt.Errorf("world rank %d cannot connect %s to world rank %d: %w", l.e.cfg.Rank, l.e.path.Device, l.rank, err)
			l.tell(sideRefusal, []byte(err.Error()))
			l.sever(err)
		}
	})
}

// await returns once the link is up, relayed or lost.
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
	if l.address.Ethernet != l.e.address.Ethernet {
		return fmt.Errorf("%w: one uses InfiniBand and one RoCE", errUnfit)
	}
	ours, err := l.build()
	if err != nil {
		return err
	}
	l.tell(sideOffer, encode(nil, ours))
	theirs, err := hear(l, l.offered, nil)
	if err == nil {
		err = l.connect(ours, theirs)
	}
	if err == nil {
		l.tell(sideReady, nil)
		_, err = hear(l, l.ready, nil)
	}
	if err == nil && !l.e.cfg.Forced {
		if err = l.probe(); err == nil {
			l.tell(sideProbed, nil)
			_, err = hear(l, l.probed, nil)
		}
	}
	if err == nil {
		l.open()
	} else if isClosed(l.down) {
		return nil
	}
	return err
}

// hear waits for the next step of a handshake.
func hear[T any](l *link, step <-chan T, expired <-chan time.Time) (value T, err error) {
	select {
	case value = <-step:
	case err = <-l.unfit:
	case <-expired:
		err = errNoAnswer
	case <-l.down:
		err = l.err
	}
	return value, err
}

// probeReads is the most reads of a probe. The device would resend a lost one too late, but does so at once if the next
// one arrives without it.
const probeReads = 4

// probe has the device read a byte of the peer's, and returns nil once all such reads are complete.
func (l *link) probe() error {
	e := l.e
	e.outbox.sleepers.Add(1)
	defer e.outbox.sleepers.Add(-1)
	signal(e.outbox.wakeup)
	err := l.postProbe()
	for posted, complete := 1, 0; err == nil && complete < posted; {
		var status verbs.Status
		status, err = hear(l, l.outcome, time.After(max(e.cfg.Timeout/30, time.Second)/probeReads))
		switch {
		case errors.Is(err, errNoAnswer) && posted < probeReads:
			posted, err = posted+1, l.postProbe()
		case errors.Is(err, errNoAnswer):
			if e.reapAll(); len(l.outcome) > 0 { // this process was stopped
				err = nil
			}
		case err == nil && status != verbs.OK:
			err = fmt.Errorf("%w: a read failed: %v", errUnfit, status)
		default:
			complete++
		}
	}
	return err
}

var errNoAnswer = fmt.Errorf("%w: a read got no answer", errUnfit)

// postProbe posts work with the number 0, which counts for nothing.
func (l *link) postProbe() error {
	qp := l.queuePairs[0]
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if qp.err != nil {
		return qp.err
	}
	return qp.pair.Post([]verbs.Work{{
		ID: qp.id, Opcode: verbs.Read, Flags: verbs.Signaled, Remote: l.theirs.Landing, Key: l.theirs.Key, Count: 1,
		Pieces: [verbs.Gather]verbs.Piece{{Addr: verbs.Address(qp.staging), Len: 1, Key: l.buffers.LocalKey}},
	}})
}

// noteOutcome takes a completion of a link that is not up.
func (l *link) noteOutcome(status verbs.Status) {
	select {
	case l.outcome <- status:
	default:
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
	case sideProbed:
		signal(l.probed)
	case sideUnfit:
		select {
		case l.unfit <- fmt.Errorf("%w: %s", errUnfit, payload):
		default:
		}
		l.dial()
	default:
		if !l.onRelayed(h, payload) {
			l.sever(fmt.Errorf("what it asks over TCP is %w, or beyond the memory that is open to it", errMalformed))
		}
	}
}

func (r *sideReceiver) Lost(peer int, cause error) {
	r.links[peer].sideLost <- cause
	r.links[peer].sever(cause)
}
