package comm

import (
	"github.com/onesided/onesided/internal/collective"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/rma"
)

// Ibarrier is [Comm.Barrier] that does not wait.
//
// Any number of non-blocking collectives may be under way. All ranks start them, and call the blocking ones, in one
// order, and they end in that order. Each is complete with no further call, and its buffers are the library's until
// then. A Wait whose context ends leaves it under way; rma.ErrDeadlock may fail it, as it does a blocking one.
func (c *Comm) Ibarrier() (*rma.Request, error) {
	return begin[byte](c, collective.Ibarrier, nil, nil, rma.NoOp, -1)
}

// Ibcast is [Bcast] that does not wait; see [Comm.Ibarrier].
func Ibcast[T any](c *Comm, data []T, root int) (*rma.Request, error) {
	return begin(c, collective.Ibcast, nil, data, rma.NoOp, root)
}

// Ireduce is [Reduce] that does not wait; see [Comm.Ibarrier].
func Ireduce[T any](c *Comm, dst, src []T, op rma.Op, root int) (*rma.Request, error) {
	return begin(c, collective.Ireduce, dst, src, op, root)
}

// Iallreduce is [Allreduce] that does not wait; see [Comm.Ibarrier].
func Iallreduce[T any](c *Comm, dst, src []T, op rma.Op) (*rma.Request, error) {
	return begin(c, collective.Iallreduce, dst, src, op, -1)
}

// Iallgather is [Allgather] that does not wait; see [Comm.Ibarrier].
func Iallgather[T any](c *Comm, dst, src []T) (*rma.Request, error) {
	return begin(c, collective.Iallgather, dst, src, rma.NoOp, -1)
}

// Ialltoall is [Alltoall] that does not wait; see [Comm.Ibarrier].
func Ialltoall[T any](c *Comm, dst, src []T) (*rma.Request, error) {
	return begin(c, collective.Ialltoall, dst, src, rma.NoOp, -1)
}

func begin[T any](c *Comm, kind collective.Kind, dst, src []T, op rma.Op, root int) (*rma.Request, error) {
	call := c.group().Begin(kind.Op(), root)
	d, err := message.DataOf(c.group(), src)
	if err != nil && c.group().Err() != nil {
		return nil, call.End(0, err)
	}
	task := collective.Task{Kind: kind, Dst: datatype.Bytes(dst), Src: d}
	if kind == collective.Ibcast || kind == collective.Ireduce {
		task.Root = root
	}
	if err == nil && (kind == collective.Ireduce || kind == collective.Iallreduce) {
		task.By, err = collective.OperatorOf(d.Type, op)
	}
	req, err := c.core().Team().Start(&task, err)
	return (*rma.Request)(req), call.End(len(d.Bytes), err)
}
