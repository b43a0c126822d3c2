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

// Gatherv returns, at the root, a copy of each rank's src, of any length; elsewhere nil.
func Gatherv[T any](c *Comm, src []T, root int) ([][]T, error) {
	call := c.group().Begin("comm.Gatherv", root)
	d, err := contribution(c, src)
	if err != nil {
		return nil, call.End(0, err)
	}
	parts, err := c.core().Team().Gatherv(d, root)
	return typed[T](parts), call.End(len(d.Bytes), err)
}

// Scatterv returns a copy of this rank's one of the root's parts, of any length. parts has one for
// each rank, and is not used off the root.
func Scatterv[T any](c *Comm, parts [][]T, root int) ([]T, error) {
	call := c.group().Begin("comm.Scatterv", root)
	d, err := contribution[T](c, nil)
	if err != nil {
		return nil, call.End(0, err)
	}
	raw, _ := untyped(parts)
	mine, err := c.core().Team().Scatterv(d.Type, raw, root)
	return datatype.Slice[T](mine), call.End(len(mine), err)
}

// Allgatherv returns a copy of each rank's src, of any length.
func Allgatherv[T any](c *Comm, src []T) ([][]T, error) {
	call := c.group().Begin("comm.Allgatherv", -1)
	d, err := contribution(c, src)
	if err != nil {
		return nil, call.End(0, err)
	}
	parts, err := c.core().Team().Allgatherv(d)
	return typed[T](parts), call.End(len(d.Bytes), err)
}

// Alltoallv sends parts[r], of any length, to rank r, and returns what each rank sent here.
func Alltoallv[T any](c *Comm, parts [][]T) ([][]T, error) {
	call := c.group().Begin("comm.Alltoallv", -1)
	d, err := contribution[T](c, nil)
	if err != nil {
		return nil, call.End(0, err)
	}
	raw, bytes := untyped(parts)
	got, err := c.core().Team().Alltoallv(d.Type, raw)
	return typed[T](got), call.End(bytes, err)
}

func typed[T any](raw [][]byte) [][]T {
	if raw == nil {
		return nil
	}
	parts := make([][]T, len(raw))
	for i, part := range raw {
		parts[i] = datatype.Slice[T](part)
	}
	return parts
}

func untyped[T any](parts [][]T) (raw [][]byte, bytes int) {
	raw = make([][]byte, len(parts))
	for i, part := range parts {
		raw[i] = datatype.Bytes(part)
		bytes += len(raw[i])
	}
	return raw, bytes
}
