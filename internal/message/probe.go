package message

import (
	"context"
	"fmt"
	"math"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/rma"
)

// Probe describes the message that a receive would get. Without wait, it reports whether there is one.
func (m *Matcher) Probe(typ *datatype.Type, from, tag int, wait bool) (Status, bool, error) {
	if err := m.checkEnvelope(typ, from, tag, true); err != nil {
		return NoStatus, false, err
	}
	if from == ProcNull {
		return nullStatus, true, nil
	}
	var flags uint8
	if m.g.Node.Progress.Poll(); !wait && !m.polledInVain(from) {
		flags = flagUnneeded
	}
	status, found := NoStatus, false
	err := m.find(context.Background(), from, tag, flags, wait, func(msg *transfer) (err error) {
		status.Source, status.Tag, found = int(msg.peer), int(msg.tag), true
		status.Count, err = m.elements(typ, msg)
		return err
	})
	return status, found, err
}

// ReceiveNew is Receive into a new buffer of the message's length. ctx ends only the wait for a message to match.
func (m *Matcher) ReceiveNew(ctx context.Context, typ *datatype.Type, from, tag int) ([]byte, Status, error) {
	if err := m.checkEnvelope(typ, from, tag, true); err != nil {
		return nil, NoStatus, err
	}
	if from == ProcNull {
		return nil, nullStatus, nil
	}
	return m.receiveNew(ctx, typ, from, tag, 0)
}

// ReceivePrivate receives what SendPrivate has sent.
func (m *Matcher) ReceivePrivate(from, tag int) ([]byte, error) {
	b, _, err := m.receiveNew(context.Background(), byteType, from, tag, flagPrivate)
	return b, err
}

func (m *Matcher) receiveNew(ctx context.Context, typ *datatype.Type, from, tag int, flags uint8) ([]byte, Status, error) {
	t := spareTransfers.Get().(*transfer)
	defer t.recycle()
	if err := m.find(ctx, from, tag, flags, true, func(msg *transfer) error {
		n, _ := m.elements(typ, msg) // the receive finds what is wrong, and uses the message up
		m.post(t, Data{datatype.NewBytes(n * typ.Size), typ}, int(msg.peer), int(msg.tag), flags)
		return nil
	}); err != nil {
		return nil, NoStatus, err
	}
	if m.await(t, "a message", from); t.err != nil {
		return nil, t.status(), t.err
	}
	return t.buf, t.status(), nil
}

// find calls use, under the lock, with the oldest message that matches. Without wait, there may be none.
func (m *Matcher) find(ctx context.Context, from, tag int, flags uint8, wait bool, use func(msg *transfer) error) error {
	w := m.g.Wait(eventArrival, "a message", from, nil)
	defer w.End()
	for {
		var err error
		m.mu.Lock()
		msg := m.box(flags).message(envelope{int32(from), int32(tag)})
		if msg != nil {
			err = use(msg)
		} else {
			err = m.obstacle(int32(from), flags)
		}
		if m.mu.Unlock(); msg != nil || err != nil || !wait {
			return err
		}
		if err := w.Pause(ctx); err != nil {
			return err
		}
	}
}

// elements returns the length of a message, or 0 and what is wrong with it.
func (m *Matcher) elements(typ *datatype.Type, msg *transfer) (int, error) {
	if err := m.checkType(typ, &msg.head); err != nil {
		return 0, err
	}
	if msg.head.Y > math.MaxInt {
		return 0, group.Blame(int(msg.peer), fmt.Errorf("%w: its message has %d bytes, more than an int can count", rma.ErrRange, msg.head.Y))
	}
	return int(msg.head.Y) / typ.Size, nil
}
