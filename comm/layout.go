package comm

import (
	"cmp"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/rma"
)

func pick[T any](c *Comm, s []T, l rma.Layout, receives bool) (message.Data, *message.Packed, error) {
	d, err := message.DataOf(c.group(), s)
	if err != nil {
		return d, nil, err
	}
	return message.Pick(d, layout.Layout(l), receives)
}

// SendLayout is [Send] of the elements that a layout picks in data. Any receive may take them, with any layout or none.
func SendLayout[T any](c *Comm, data []T, of rma.Layout, to, tag int) error {
	call := c.group().Begin("comm.SendLayout", to)
	d, packed, err := pick(c, data, of, false)
	if err == nil {
		err = c.core().Messages().Send(d, to, tag)
	}
	packed.Release()
	return call.End(len(d.Bytes), err)
}

// IsendLayout is [SendLayout] that does not wait; see [Isend].
func IsendLayout[T any](c *Comm, data []T, of rma.Layout, to, tag int) (*rma.Request, error) {
	call := c.group().Begin("comm.IsendLayout", to)
	d, packed, err := pick(c, data, of, false)
	if err != nil {
		return nil, call.End(0, err)
	}
	req, err := c.core().Messages().StartSend(d, to, tag)
	if req.Finished() {
		packed.Release()
	}
	if err != nil {
		return nil, call.End(0, err)
	}
	return cmp.Or((*rma.Request)(req), finished), call.End(len(d.Bytes), nil)
}

// RecvLayout is [Recv] into the elements that a layout picks in buf, of which a shorter message fills the first. It
// touches no other element.
func RecvLayout[T any](c *Comm, buf []T, into rma.Layout, from, tag int) (Status, error) {
	call := c.group().Begin("comm.RecvLayout", from)
	d, packed, err := pick(c, buf, into, true)
	if err != nil {
		return noStatus, call.End(0, err)
	}
	status, err := c.core().Messages().Receive(d, from, tag)
	packed.Unpack(status.Count)
	return Status(status), call.From(status.Source).End(status.Count*d.Type.Size, err)
}

// IrecvLayout is [RecvLayout] that does not wait; see [Irecv].
func IrecvLayout[T any](c *Comm, buf []T, into rma.Layout, from, tag int) (*Receive, error) {
	call := c.group().Begin("comm.IrecvLayout", from)
	d, packed, err := pick(c, buf, into, true)
	if err != nil {
		return nil, call.End(0, err)
	}
	return c.irecv(call, d, packed, from, tag)
}

// SendrecvLayout is [Sendrecv] with layouts. data and buf may be one slice, as in a halo exchange.
func SendrecvLayout[T any](c *Comm, data []T, of rma.Layout, to, sendTag int, buf []T, into rma.Layout, from, recvTag int) (Status, error) {
	call := c.group().Begin("comm.SendrecvLayout", from)
	out, sent, err := pick(c, data, of, false)
	if err != nil {
		return noStatus, call.End(0, err)
	}
	defer sent.Release()
	in, received, err := message.Pick(message.Data{Bytes: datatype.Bytes(buf), Type: out.Type}, layout.Layout(into), true)
	if err != nil {
		return noStatus, call.End(0, err)
	}
	status, err := c.core().Messages().Exchange(out, to, sendTag, in, from, recvTag)
	received.Unpack(status.Count)
	return Status(status), call.From(status.Source).End(len(out.Bytes)+status.Count*out.Type.Size, err)
}
