package comm

import (
	"fmt"

	"github.com/onesided/onesided/internal/collective"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/rma"
)

func operands[T any](c *Comm, src []T, op rma.Op) (d message.Data, by collective.Operator, err error) {
	if d, err = message.DataOf(c.group(), src); err == nil {
		by, err = collective.OperatorOf(d.Type, op)
	}
	return d, by, c.refuse(err)
}

// Reduce combines the src of all ranks, element by element, into the start of the root's dst. dst
// may be src, and is not used off the root. rma.Replace and rma.NoOp are rma.ErrArg.
//
// An error leaves src as it was, unless it overlaps dst and has more than 32 MiB. So to try a reduction
// of that size again after a failure, give it a dst of its own.
func Reduce[T any](c *Comm, dst, src []T, op rma.Op, root int) error {
	call := c.group().Begin("comm.Reduce", root)
	d, by, err := operands(c, src, op)
	if err == nil {
		err = c.core().Team().Reduce(datatype.Bytes(dst), d, by, root)
	}
	return call.End(len(d.Bytes), err)
}

// Allreduce is [Reduce] into the dst of every rank. All get the same bits.
func Allreduce[T any](c *Comm, dst, src []T, op rma.Op) error {
	call := c.group().Begin("comm.Allreduce", -1)
	d, by, err := operands(c, src, op)
	if err == nil {
		err = c.core().Team().Allreduce(datatype.Bytes(dst), d, by)
	}
	return call.End(len(d.Bytes), err)
}

// AllreduceValue returns the reduction of every rank's v.
func AllreduceValue[T any](c *Comm, v T, op rma.Op) (T, error) {
	return withValue(v, func(one []T) error { return Allreduce(c, one, one, op) })
}

// ReduceScatter combines the src of all ranks, and gives each rank len(dst) elements of the result, in rank order. The
// lengths of dst may differ, and add up to that of src. dst may be a part of src.
func ReduceScatter[T any](c *Comm, dst, src []T, op rma.Op) error {
	call := c.group().Begin("comm.ReduceScatter", -1)
	d, by, err := operands(c, src, op)
	if err == nil {
		err = c.core().Team().ReduceScatter(datatype.Bytes(dst), d, by)
	}
	return call.End(len(d.Bytes), err)
}

// AllreduceFunc is [Allreduce] with the caller's operator, which must be associative and need not
// commute: a comes from lower ranks than b. combine must not call a collective of c.
func AllreduceFunc[T any](c *Comm, dst, src []T, combine func(a, b T) T) error {
	call := c.group().Begin("comm.AllreduceFunc", -1)
	d, err := contribution(c, src)
	if err == nil && combine == nil {
		err = c.refuse(fmt.Errorf("%w: nil combine", rma.ErrArg))
	}
	if err == nil {
		err = c.core().Team().Allreduce(datatype.Bytes(dst), d, collective.Operator{Combine: func(low, high []byte) {
			a := datatype.Slice[T](low)
			for i, b := range datatype.Slice[T](high) {
				a[i] = combine(a[i], b)
			}
		}})
	}
	return call.End(len(d.Bytes), err)
}

// Scan gives each rank the reduction over the ranks up to and including itself. dst may be src.
func Scan[T any](c *Comm, dst, src []T, op rma.Op) error {
	return scan(c, "comm.Scan", dst, src, op, false)
}

// Exscan gives each rank the reduction over the ranks before it. Rank 0's dst is not used.
func Exscan[T any](c *Comm, dst, src []T, op rma.Op) error {
	return scan(c, "comm.Exscan", dst, src, op, true)
}

func scan[T any](c *Comm, name string, dst, src []T, op rma.Op, exclusive bool) error {
	call := c.group().Begin(name, -1)
	d, by, err := operands(c, src, op)
	if err == nil {
		err = c.core().Team().Scan(datatype.Bytes(dst), d, by, exclusive)
	}
	return call.End(len(d.Bytes), err)
}
