package matrix

import (
	"cmp"

	"gonum.org/v1/gonum/mat"

	"github.com/onesided/onesided/rma"
)

// Get fills dst from the patch of dst's shape that starts at (row, col). An empty dst has no
// elements, and is not resized; [Matrix.Fetch] allocates.
//
// Here and in Put and Accumulate, a patch that does not lie inside the matrix is [rma.ErrRange]. The
// local side may be part of [Matrix.Local], but must share no element with the patch.
func (m *Matrix) Get(dst *mat.Dense, row, col int) error {
	return m.transfer("matrix.Get", dst, row, col, m.get)
}

// Fetch returns a copy of p in a new matrix, which is empty if p is.
func (m *Matrix) Fetch(p Patch) (*mat.Dense, error) {
	const op = "matrix.Fetch"
	if err := m.check(op, p); err != nil {
		return nil, err
	}
	dst := new(mat.Dense)
	if p.Rows > 0 && p.Cols > 0 {
		dst.ReuseAs(p.Rows, p.Cols)
	}
	if err := m.transfer(op, dst, p.Row, p.Col, m.get); err != nil {
		return nil, err
	}
	return dst, nil
}

// Put copies src to the patch of src's shape that starts at (row, col). It is complete at the
// owners on return.
func (m *Matrix) Put(src *mat.Dense, row, col int) error {
	return m.transfer("matrix.Put", src, row, col, func(buf []float64, here rma.Layout, p piece) error {
		return m.win.PutLayout(buf, here, p.owner, p.disp, p.layout())
	})
}

// Accumulate combines src into the patch of src's shape that starts at (row, col), with op: Sum,
// Prod, Min, Max or Replace. It is atomic for each element, and complete at the owners on return.
func (m *Matrix) Accumulate(src *mat.Dense, row, col int, op rma.Op) error {
	return m.transfer("matrix.Accumulate", src, row, col, func(buf []float64, here rma.Layout, p piece) error {
		return m.win.AccumulateLayout(buf, here, p.owner, p.disp, p.layout(), op)
	})
}

// FetchAndOp atomically combines v into the element at (row, col), and returns what was there. It
// takes the operators of [Matrix.Accumulate], and NoOp, which only reads.
func (m *Matrix) FetchAndOp(v float64, row, col int, op rma.Op) (float64, error) {
	const name = "matrix.FetchAndOp"
	if err := m.check(name, Patch{row, col, 1, 1}); err != nil {
		return 0, err
	}
	owner, disp := m.grid.locate(row, col)
	old, err := m.win.FetchAndOp(v, owner, disp, op)
	return old, rename(name, err)
}

func (m *Matrix) get(buf []float64, here rma.Layout, p piece) error {
	return m.win.GetLayout(buf, here, p.owner, p.disp, p.layout())
}

// layout picks the piece out of its owner's block, from its displacement.
func (p piece) layout() rma.Layout { return rma.Vector(p.Rows, p.Cols, p.stride) }

// transfer starts one operation for each owner of the patch, and then waits for them all.
func (m *Matrix) transfer(op string, d *mat.Dense, row, col int, start func([]float64, rma.Layout, piece) error) error {
	if d == nil {
		return errorf(op, rma.ErrArg, "nil *mat.Dense")
	}
	raw := d.RawMatrix()
	patch := Patch{row, col, raw.Rows, raw.Cols}
	err := m.check(op, patch)
	if err != nil || raw.Rows == 0 || raw.Cols == 0 {
		return err
	}
	if raw.Stride < raw.Cols || len(raw.Data) < raw.Cols || raw.Rows-1 > (len(raw.Data)-raw.Cols)/raw.Stride {
		return errorf(op, rma.ErrArg, "a *mat.Dense of %d by %d with stride %d over %d elements",
			raw.Rows, raw.Cols, raw.Stride, len(raw.Data))
	}
	for p := range m.grid.pieces(patch) {
		buf := raw.Data[(p.Row-row)*raw.Stride+p.Col-col:]
		if err = start(buf, rma.Vector(p.Rows, p.Cols, raw.Stride), p); err != nil {
			break
		}
	}
	// Even after an error: d is the caller's again only when all that was started is complete.
	for p := range m.grid.pieces(patch) {
		err = cmp.Or(err, m.win.Flush(p.owner))
	}
	return rename(op, err)
}
