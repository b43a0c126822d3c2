package matrix

import (
	"errors"
	"fmt"

	"github.com/onesided/onesided/rma"
)

// check returns an error unless m is usable and holds p.
func (m *Matrix) check(op string, p Patch) error {
	switch {
	case m == nil || m.win == nil:
		return errorf(op, rma.ErrArg, "the matrix is nil, or does not come from New")
	case m.freed.Load():
		return errFreed(op)
	case !m.grid.contains(p):
		rows, cols := m.Dims()
		return errorf(op, rma.ErrRange, "%d by %d elements at (%d, %d) of a matrix of %d by %d",
			p.Rows, p.Cols, p.Row, p.Col, rows, cols)
	}
	return nil
}

func errFreed(op string) error { return errorf(op, rma.ErrClosed, "the matrix was freed") }

func errorf(op string, cause error, format string, args ...any) error {
	return &rma.Error{Op: op, Rank: -1, Err: fmt.Errorf("%w: %s", cause, fmt.Sprintf(format, args...))}
}

// rename returns err as an error of the call op.
func rename(op string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*rma.Error](err); ok {
		return &rma.Error{Op: op, Rank: e.Rank, Err: e.Err}
	}
	return &rma.Error{Op: op, Rank: -1, Err: err}
}
