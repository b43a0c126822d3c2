package comm

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/rma"
)

// Special ranks and tags. An ordinary tag is from 0 to math.MaxInt32, and rank -1 is rma.ErrRank.
const (
	AnySource = math.MinInt32     // receives from whichever rank sends first
	ProcNull  = math.MinInt32 + 1 // a peer with which every call succeeds and does nothing
	AnyTag    = math.MinInt32     // receives a message with any tag
)

// Status describes a message. That from ProcNull has the tag AnyTag and no elements. A call that
// fails without a message gives no elements.
type Status struct {
	Source, Tag int
	Count       int // the elements that were stored; for a probe, those in the message
}

var noStatus = Status(message.NoStatus)

// finished is the request of a call that is complete on return. It is not nil, which rma.WaitAny
// would skip.
var finished = new(rma.Request)

// Send sends data to a rank, and returns once data is the caller's again. That may be before the
// message is received, or not until then.
func Send[T any](c *Comm, data []T, to, tag int) error {
	call := c.group().Begin("comm.Send", to)
	d, err := message.DataOf(c.group(), data)
	if err == nil {
		err = c.core().Messages().Send(d, to, tag)
	}
	return call.End(len(d.Bytes), err)
}

// Recv waits for the oldest message that matches from and tag, and stores it at the start of buf.
// One that is too long fills buf and is rma.ErrTruncated; one of another type is rma.ErrMismatch.
// Either is used up.
func Recv[T any](c *Comm, buf []T, from, tag int) (Status, error) {
	call := c.group().Begin("comm.Recv", from)
	d, err := message.DataOf(c.group(), buf)
	if err != nil {
		return noStatus, call.End(0, err)
	}
	status, err := c.core().Messages().Receive(d, from, tag)
	return Status(status), call.From(status.Source).End(status.Count*d.Type.Size, err)
}

// RecvNew is [Recv] into a new slice of the message's length. Unlike [Probe] and then Recv, it is safe when several
// goroutines receive. If ctx ends first, no message is used up; a long message that has begun to arrive is waited for.
func RecvNew[T any](ctx context.Context, c *Comm, from, tag int) ([]T, Status, error) {
	call := c.group().Begin("comm.RecvNew", from)
	d, err := message.DataOf[T](c.group(), nil)
	if err == nil && ctx == nil {
		err = fmt.Errorf("%w: nil context", rma.ErrArg)
	}
	if err != nil {
		return nil, noStatus, call.End(0, err)
	}
	data, status, err := c.core().Messages().ReceiveNew(ctx, d.Type, from, tag)
	return datatype.Slice[T](data), Status(status), call.From(status.Source).End(len(data), err)
}

// Isend is [Send] that does not wait for the receiver. data is the library's until the request is
// complete, which needs no further call. Until then the message costs its receiver about 250 bytes.
//
// In a burst to one rank, messages of up to 1 KiB share a packet. It leaves when this rank first waits or
// tests, or after 1 ms.
func Isend[T any](c *Comm, data []T, to, tag int) (*rma.Request, error) {
	call := c.group().Begin("comm.Isend", to)
	d, err := message.DataOf(c.group(), data)
	if err != nil {
		return nil, call.End(0, err)
	}
	req, err := c.core().Messages().StartSend(d, to, tag)
	if err != nil {
		return nil, call.End(0, err)
	}
	return cmp.Or((*rma.Request)(req), finished), call.End(len(d.Bytes), nil)
}

// Receive is a receive that may be pending.
type Receive struct {
	*rma.Request
	pending message.Pending
}

// Irecv is [Recv] that does not wait. buf is the library's until the request is complete. Whatever
// is wrong with the message or its sender is the request's error.
func Irecv[T any](c *Comm, buf []T, from, tag int) (*Receive, error) {
	call := c.group().Begin("comm.Irecv", from)
	d, err := message.DataOf(c.group(), buf)
	if err != nil {
		return nil, call.End(0, err)
	}
	return c.irecv(call, d, nil, from, tag)
}

func (c *Comm) irecv(call group.Call, d message.Data, packed *message.Packed, from, tag int) (*Receive, error) {
	r := new(Receive)
	req, err := c.core().Messages().StartReceive(&r.pending, d, packed, from, tag)
	if err != nil {
		return nil, call.End(0, err)
	}
	r.Request = (*rma.Request)(req)
	return r, call.End(len(d.Bytes), nil)
}

// Status describes the message of a complete receive. That of a pending or cancelled one is
// AnySource, AnyTag and 0.
func (r *Receive) Status() Status {
	if r == nil {
		return noStatus
	}
	return Status(r.pending.Status())
}

// Cancel withdraws the receive, and reports whether that was in time. If so, the request completes
// with no error and no message. If not, it completes as it would have.
func (r *Receive) Cancel() bool { return r != nil && r.pending.Cancel() }

// Sendrecv sends and receives at once, so that ranks can pass data round a ring with no deadlock.
// data and buf may overlap.
func Sendrecv[T any](c *Comm, data []T, to, sendTag int, buf []T, from, recvTag int) (Status, error) {
	call := c.group().Begin("comm.Sendrecv", from)
	out, err := message.DataOf(c.group(), data)
	if err != nil {
		return noStatus, call.End(0, err)
	}
	status, err := c.core().Messages().Exchange(out, to, sendTag, message.Data{Bytes: datatype.Bytes(buf), Type: out.Type}, from, recvTag)
	return Status(status), call.From(status.Source).End(len(out.Bytes)+status.Count*out.Type.Size, err)
}

// Probe waits for a message that [Recv] would get, and describes it in elements of T. The message
// stays, so another goroutine may take it first; see [RecvNew].
func Probe[T any](c *Comm, from, tag int) (Status, error) {
	status, _, err := probe[T](c, "comm.Probe", from, tag, true)
	return status, err
}

// Iprobe is [Probe] that does not wait. It reports whether there is such a message.
func Iprobe[T any](c *Comm, from, tag int) (Status, bool, error) {
	return probe[T](c, "comm.Iprobe", from, tag, false)
}

func probe[T any](c *Comm, op string, from, tag int, wait bool) (Status, bool, error) {
	call := c.group().Begin(op, from)
	d, err := message.DataOf[T](c.group(), nil)
	if err != nil {
		return noStatus, false, call.End(0, err)
	}
	status, found, err := c.core().Messages().Probe(d.Type, from, tag, wait)
	return Status(status), found, call.From(status.Source).End(0, err)
}
