package comm

import (
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/message"
)

// contribution describes the data of a collective.
func contribution[T any](c *Comm, s []T) (message.Data, error) {
	d, err := message.DataOf(c.group(), s)
	return d, c.refuse(err)
}

// refuse returns err, and counts the collective whose arguments it is about.
func (c *Comm) refuse(err error) error {
	if err == nil {
		return nil
	}
	return c.core().Refuse(err)
}

// Bcast copies the root's data into that of every rank. All give the same length.
func Bcast[T any](c *Comm, data []T, root int) error {
	call := c.group().Begin("comm.Bcast", root)
	d, err := contribution(c, data)
	if err == nil {
		err = c.core().Team().Bcast(d, root)
	}
	return call.End(len(d.Bytes), err)
}

// BcastValue returns the root's v on every rank.
func BcastValue[T any](c *Comm, v T, root int) (T, error) {
	return withValue(v, func(one []T) error { return Bcast(c, one, root) })
}

// withValue makes a call on a slice of one element, and returns what that is then; after an error, zero.
func withValue[T any](v T, call func([]T) error) (result T, err error) {
	one := []T{v}
	if err = call(one); err == nil {
		result = one[0]
	}
	return result, err
}

// Gather puts the src of all ranks, which have one length, at the start of the root's dst, in rank
// order. dst is not used off the root.
func Gather[T any](c *Comm, dst, src []T, root int) error {
	call := c.group().Begin("comm.Gather", root)
	d, err := contribution(c, src)
	if err == nil {
		err = c.core().Team().Gather(datatype.Bytes(dst), d, root)
	}
	return call.End(len(d.Bytes), err)
}

// Scatter cuts the root's src into a part for the dst of each rank, in rank order. src has exactly
// Size times the length of dst, and is not used off the root.
func Scatter[T any](c *Comm, dst, src []T, root int) error {
	call := c.group().Begin("comm.Scatter", root)
	d, err := contribution(c, dst)
	if err == nil {
		err = c.core().Team().Scatter(d, datatype.Bytes(src), root)
	}
	return call.End(len(d.Bytes), err)
}

// Allgather is [Gather] into the dst of every rank. src may be a part of dst.
func Allgather[T any](c *Comm, dst, src []T) error {
	call := c.group().Begin("comm.Allgather", -1)
	d, err := contribution(c, src)
	if err == nil {
		err = c.core().Team().Allgather(datatype.Bytes(dst), d)
	}
	return call.End(len(d.Bytes), err)
}

// Alltoall cuts src into Size equal parts and sends part r to rank r. The part from rank r becomes
// part r of dst. dst may be src, and must not overlap it otherwise.
func Alltoall[T any](c *Comm, dst, src []T) error {
	call := c.group().Begin("comm.Alltoall", -1)
	d, err := contribution(c, src)
	if err == nil {
		err = c.core().Team().Alltoall(datatype.Bytes(dst), d)
	}
	return call.End(len(d.Bytes), err)
}
