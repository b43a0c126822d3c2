package matrix

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"gonum.org/v1/gonum/mat"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/win"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// Matrix is one rank's handle on a distributed matrix.
type Matrix struct {
	comm  *comm.Comm              // the window's own, so that Sync hears of a rank's Free
	win   *window.Window[float64] // the local block, row-major; in a LockAll epoch until Free
	grid  grid
	freed atomic.Bool
}

// Option changes how [New] lays a matrix out.
type Option func(*config)

type config struct {
	down, across int
	fixed        bool
}

// Grid cuts the matrix into down by across blocks, and deals them to the first ranks, row by row.
// Both numbers are at least 1, and their product is at most the number of ranks. Each is reduced to
// the number of rows or columns, if that is less. Grid(c.Size(), 1) gives each rank whole rows.
func Grid(down, across int) Option {
	return func(c *config) { *c = config{down, across, true} }
}

// New makes a matrix of zeros, with at least one row and one column. It is collective, and if the
// ranks' arguments differ it returns [rma.ErrMismatch] on all of them.
//
// Unless [Grid] says otherwise, it uses as many ranks as it can, with blocks as square as that
// allows. The blocks' heights differ by at most one, as do their widths. Ranks that are left over
// own nothing, and use the matrix like the others.
func New(c *comm.Comm, rows, cols int, opts ...Option) (*Matrix, error) {
	const op = "matrix.New"
	if c == nil {
		return nil, errorf(op, rma.ErrArg, "nil communicator")
	}
	var cfg config
	for _, opt := range opts {
		if opt != nil {
			opt(&cfg)
		}
	}
	g, refusal := cfg.plan(rows, cols, c.Size())
	if err := cmp.Or(agree(c, rows, cols, g), refusal); err != nil {
		return nil, rename(op, err)
	}
	var made *win.Config
	w, err := window.Allocate[float64](c, g.length(c.Rank()), func(cfg *win.Config) { made = cfg })
	if err != nil {
		return nil, rename(op, err)
	}
	if err := w.LockAll(window.NoCheck); err != nil {
		_ = w.Free() // the first error says more
		return nil, rename(op, err)
	}
	return &Matrix{comm: (*comm.Comm)(made.Comm), win: w, grid: g}, nil
}

// plan returns the grid, or the zero grid and the reason why there is none.
func (c config) plan(rows, cols, ranks int) (grid, error) {
	switch {
	case rows < 1 || cols < 1:
		return grid{}, fmt.Errorf("%w: a matrix of %d by %d; want at least 1 by 1", rma.ErrArg, rows, cols)
	case !c.fixed:
		return chooseGrid(rows, cols, ranks), nil
	case c.down < 1 || c.across < 1 || c.down > ranks/c.across:
		return grid{}, fmt.Errorf("%w: a grid of %d by %d on %d ranks", rma.ErrArg, c.down, c.across, ranks)
	}
	return grid{axis{rows, min(c.down, rows)}, axis{cols, min(c.across, cols)}}, nil
}

// agree checks that all ranks have the same shape and grid.
func agree(c *comm.Comm, rows, cols int, g grid) error {
	var bounds []int64 // each number, then its complement, whose maximum gives the minimum
	for _, n := range []int{rows, cols, g.down.parts, g.across.parts} {
		bounds = append(bounds, int64(n), ^int64(n))
	}
	if err := comm.Allreduce(c, bounds, bounds, rma.Max); err != nil {
		return err
	}
	for k, what := range []string{"rows", "columns", "blocks down", "blocks across"} {
		if most, least := bounds[2*k], ^bounds[2*k+1]; least != most {
			return fmt.Errorf("%w: they ask for %d and for %d %s", rma.ErrMismatch, least, most, what)
		}
	}
	return nil
}

// Dims returns the size of the whole matrix.
func (m *Matrix) Dims() (rows, cols int) {
	if m == nil {
		return 0, 0
	}
	return m.grid.down.n, m.grid.across.n
}

// Block returns the patch that rank owns. It is the zero Patch if rank owns nothing, or is no rank.
func (m *Matrix) Block(rank int) Patch {
	if m == nil || rank < 0 {
		return Patch{}
	}
	return m.grid.block(rank)
}

// Owner returns the rank whose block holds the element at (row, col).
func (m *Matrix) Owner(row, col int) (int, error) {
	if err := m.check("matrix.Owner", Patch{row, col, 1, 1}); err != nil {
		return -1, err
	}
	rank, _ := m.grid.locate(row, col)
	return rank, nil
}

// Local returns this rank's block, with no copy: its element (0, 0) is the first of [Matrix.Block].
// The result is empty on a rank that owns nothing, and after Free. Put [Matrix.Sync] between its
// use and other ranks' use of the same elements. It must not be touched after Free.
func (m *Matrix) Local() *mat.Dense {
	if m.check("matrix.Local", Patch{}) == nil {
		if b, mem := m.Block(m.comm.Rank()), m.win.Local(); len(mem) > 0 {
			return mat.NewDense(b.Rows, b.Cols, mem)
		}
	}
	return new(mat.Dense)
}

// Sync waits for all ranks. What any of them wrote before it, through [Matrix.Local] too, is visible
// to all of them after it.
func (m *Matrix) Sync() error {
	const op = "matrix.Sync"
	if err := m.check(op, Patch{}); err != nil {
		return err
	}
	return rename(op, cmp.Or(m.win.Sync(), m.comm.Barrier(), m.win.Sync()))
}

// Free waits for all ranks and releases the matrix. Calls on it then return [rma.ErrClosed]. It also
// works after a rank has failed, and on a revoked communicator.
func (m *Matrix) Free() error {
	const op = "matrix.Free"
	if err := m.check(op, Patch{}); err != nil {
		return err
	}
	if m.freed.Swap(true) {
		return errFreed(op)
	}
	err := m.win.UnlockAll()
	if errors.Is(err, rma.ErrRankFailed) || errors.Is(err, rma.ErrRevoked) {
		err = nil // the calls that this concerned have reported it
	}
	return rename(op, cmp.Or(err, m.win.Free()))
}

// Close says that this rank is done with the matrix, and waits for nobody. Its block is served until every
// rank has closed or freed the matrix. After Free it does nothing, so defer it.
func (m *Matrix) Close() error {
	const op = "matrix.Close"
	if m == nil || m.win == nil {
		return m.check(op, Patch{})
	}
	m.freed.Store(true)
	return rename(op, m.win.Close())
}
