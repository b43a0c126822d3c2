package comm

import (
	"github.com/onesided/onesided/internal/collective"
	"github.com/onesided/onesided/internal/datatype"
)

// Gatherv returns, at the root, a copy of each rank's src, of any length; elsewhere nil.
func Gatherv[T any](c *Comm, src []T, root int) ([][]T, error) {
	return gatherv(c, "comm.Gatherv", collective.Parts{}, src, root)
}

// GathervInto is [Gatherv] into the root's dst: rank r's src, of exactly counts[r] elements, goes to dst[disps[r]:].
// With nil disps the parts follow each other. They must not overlap. dst, counts and disps are not used off the root.
func GathervInto[T any](c *Comm, dst []T, counts, disps []int, src []T, root int) error {
	_, err := gatherv(c, "comm.GathervInto", picked(dst, counts, disps), src, root)
	return err
}

func gatherv[T any](c *Comm, op string, dst collective.Parts, src []T, root int) ([][]T, error) {
	call := c.group().Begin(op, root)
	d, err := contribution(c, src)
	if err != nil {
		return nil, call.End(0, err)
	}
	parts, err := c.core().Team().Gatherv(dst, d, root)
	return typed[T](parts), call.End(len(d.Bytes), err)
}

// Scatterv returns a copy of this rank's one of the root's parts, of any length. parts has one for
// each rank, and is not used off the root.
func Scatterv[T any](c *Comm, parts [][]T, root int) ([]T, error) {
	return scatterv[T](c, "comm.Scatterv", nil, listed(parts), root)
}

// ScattervInto is the reverse of [GathervInto]: rank r's dst, of exactly counts[r] elements, gets the root's src[disps[r]:].
// Parts that are only read may overlap.
func ScattervInto[T any](c *Comm, dst, src []T, counts, disps []int, root int) error {
	_, err := scatterv(c, "comm.ScattervInto", dst, picked(src, counts, disps), root)
	return err
}

func scatterv[T any](c *Comm, op string, dst []T, src collective.Parts, root int) ([]T, error) {
	call := c.group().Begin(op, root)
	d, err := contribution(c, dst)
	if err != nil {
		return nil, call.End(0, err)
	}
	mine, err := c.core().Team().Scatterv(d, src, root)
	return datatype.Slice[T](mine), call.End(len(mine), err)
}

// Allgatherv returns a copy of each rank's src, of any length.
func Allgatherv[T any](c *Comm, src []T) ([][]T, error) {
	return allgatherv(c, "comm.Allgatherv", collective.Parts{}, src)
}

// AllgathervInto is [GathervInto] the dst of every rank. src may be a part of dst.
func AllgathervInto[T any](c *Comm, dst []T, counts, disps []int, src []T) error {
	_, err := allgatherv(c, "comm.AllgathervInto", picked(dst, counts, disps), src)
	return err
}

func allgatherv[T any](c *Comm, op string, dst collective.Parts, src []T) ([][]T, error) {
	call := c.group().Begin(op, -1)
	d, err := contribution(c, src)
	if err != nil {
		return nil, call.End(0, err)
	}
	parts, err := c.core().Team().Allgatherv(dst, d)
	return typed[T](parts), call.End(len(d.Bytes), err)
}

// Alltoallv sends parts[r], of any length, to rank r, and returns what each rank sent here.
func Alltoallv[T any](c *Comm, parts [][]T) ([][]T, error) {
	return alltoallv[T](c, "comm.Alltoallv", collective.Parts{}, listed(parts))
}

// AlltoallvInto sends part r of src to rank r, and puts what comes from there in part r of dst. The parts are as
// in [GathervInto]. dst may be src.
func AlltoallvInto[T any](c *Comm, dst []T, dstCounts, dstDisps []int, src []T, srcCounts, srcDisps []int) error {
	_, err := alltoallv[T](c, "comm.AlltoallvInto", picked(dst, dstCounts, dstDisps), picked(src, srcCounts, srcDisps))
	return err
}

func alltoallv[T any](c *Comm, op string, dst, src collective.Parts) ([][]T, error) {
	call := c.group().Begin(op, -1)
	d, err := contribution[T](c, nil)
	if err != nil {
		return nil, call.End(0, err)
	}
	got, err := c.core().Team().Alltoallv(d.Type, dst, src)
	var bytes int
	for _, part := range src.List {
		bytes += len(part)
	}
	for _, n := range src.Counts {
		bytes += n * d.Type.Size
	}
	return typed[T](got), call.End(bytes, err)
}

func picked[T any](buf []T, counts, disps []int) collective.Parts {
	return collective.Parts{Picked: true, Buf: datatype.Bytes(buf), Counts: counts, Disps: disps}
}

func listed[T any](parts [][]T) collective.Parts {
	raw := make([][]byte, len(parts))
	for i, part := range parts {
		raw[i] = datatype.Bytes(part)
	}
	return collective.Parts{List: raw}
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
