//go:build ib

package ib

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/onesided/onesided/ib/internal/verbs"

	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/transport"
)

// watchEvents acts on what the device says of itself. A port that is down loses nothing if it is back within the timeout.
func (e *endpoint) watchEvents() {
	overdue := time.AfterFunc(math.MaxInt64, func() {
		for rank := range e.links { // the others are relayed, or will be
			if l := &e.links[rank]; l.isUp.Load() && rank != e.cfg.Rank {
				l.sever(e.fault(fmt.Errorf("port %d has been down for RMA_TIMEOUT", e.path.Port.Number)))
			}
		}
	})
	defer overdue.Stop()
	for {
		switch event, port, ok := e.device.NextEvent(); {
		case !ok:
			return
		case event == verbs.DeviceFatal, event == verbs.QueueError:
			e.fail(errors.New(event.String()))
			return
		case event == verbs.PortActive && port == e.path.Port.Number:
			e.portDown.Store(false)
			overdue.Stop()
		case event == verbs.PortDown && port == e.path.Port.Number && !e.portDown.Swap(true):
			overdue.Reset(cmp.Or(e.cfg.Timeout, math.MaxInt64))
		}
	}
}

// fault returns a cause of a loss for which no peer is to blame.
func (e *endpoint) fault(err error) error {
	return fmt.Errorf("%w: its device %s has failed: %w", transport.ErrIsolated, e.path.Device, err)
}

// fail gives up every peer, as the device can reach none. It does not wait.
func (e *endpoint) fail(err error) {
	e.failing.Do(func() {
		e.spawn(func() {
			for rank := range e.links {
				if l := &e.links[rank]; l.address.Pairs != 0 {
					l.sever(e.fault(err))
				}
			}
		})
	})
}

// poll is Queue.Poll that acts on a failure.
func (e *endpoint) poll(q *verbs.Queue, into *[verbs.Batch]verbs.Completion) []verbs.Completion {
	batch, err := q.Poll(into)
	if err != nil {
		e.fail(err)
	}
	return batch
}

// ackTimeoutFor returns the least exponent with which the device's seven tries last as long as a peer may be silent. Each
// waits 4.096 µs times 2 to that power. A device cannot wait for ever and still resend, so no limit counts as the default.
func ackTimeoutFor(timeout time.Duration) int {
	const tries, unit = 7, 4096 * time.Nanosecond
	return min(max(bits.Len64(uint64((cmp.Or(timeout, settings.DefaultTimeout)-1)/(tries*unit))), 12), 31)
}
