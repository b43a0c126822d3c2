package matrix_test

import (
	"errors"
	"math"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window/matrix"
)

func second[T any](_ T, err error) error { return err }

func ones(rows, cols int) *mat.Dense {
	d := mat.NewDense(rows, cols, nil)
	d.Apply(func(_, _ int, _ float64) float64 { return 1 }, d)
	return d
}

func expect(t *testing.T, err, cause error) {
	t.Helper()
	if e, ok := errors.AsType[*rma.Error](err); !ok || !errors.Is(err, cause) || !strings.HasPrefix(e.Op, "matrix.") {
		t.Errorf("got %v, want a matrix error for %q", err, cause)
	}
}

// withMatrix runs body on four ranks, and frees the matrix.
func withMatrix(t *testing.T, rows, cols int, body func(*testing.T, *comm.Comm, *matrix.Matrix) error) {
	onTransports(t, func(t *testing.T, transport comm.Option) {
		err := comm.Local(4, func(c *comm.Comm) error {
			m, err := matrix.New(c, rows, cols)
			if err != nil {
				return err
			}
			return errors.Join(body(t, c, m), m.Free())
		}, transport)
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestConcurrentAccumulatesLoseNothing(t *testing.T) {
	const rows, cols, goroutines, rounds = 301, 203, 3, 5
	withMatrix(t, rows, cols, func(t *testing.T, c *comm.Comm, m *matrix.Matrix) error {
		src := ones(rows+1, cols+1).Slice(1, rows+1, 1, cols+1).(*mat.Dense)
		var wg sync.WaitGroup
		for range goroutines {
			wg.Go(func() {
				for range rounds {
					if err := m.Accumulate(src, 0, 0, rma.Sum); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		err := m.Sync()
		if lo, hi, want := mat.Min(m.Local()), mat.Max(m.Local()), float64(c.Size()*goroutines*rounds); lo != want || hi != want {
			t.Errorf("elements run from %v to %v, want %v", lo, hi, want)
		}
		return err
	})
}

func TestBadCallsChangeNothing(t *testing.T) {
	withMatrix(t, 4, 6, func(t *testing.T, c *comm.Comm, m *matrix.Matrix) error {
		d := ones(3, 4)
		for _, at := range [][2]int{{-1, 0}, {0, -1}, {2, 0}, {0, 3}, {math.MaxInt, 0}, {0, math.MinInt}} {
			expect(t, m.Put(d, at[0], at[1]), rma.ErrRange)
			expect(t, m.Get(d, at[0], at[1]), rma.ErrRange)
			expect(t, m.Accumulate(d, at[0], at[1], rma.Sum), rma.ErrRange)
		}
		expect(t, m.Put(nil, 0, 0), rma.ErrArg)
		expect(t, m.Accumulate(d, 0, 0, rma.Xor), rma.ErrType)
		expect(t, m.Accumulate(d, 0, 0, rma.NoOp), rma.ErrArg)
		expect(t, m.Accumulate(d, 0, 0, 99), rma.ErrArg)
		expect(t, second(m.FetchAndOp(1, 4, 0, rma.Sum)), rma.ErrRange)
		expect(t, second(m.Owner(0, 6)), rma.ErrRange)
		expect(t, second(m.Fetch(matrix.Patch{Rows: -1, Cols: 1})), rma.ErrRange)
		expect(t, second(m.Fetch(matrix.Patch{Row: 1, Rows: math.MaxInt, Cols: 1})), rma.ErrRange)
		var short mat.Dense
		short.SetRawMatrix(blas64.General{Rows: 4, Cols: 4, Stride: 4, Data: d.RawMatrix().Data})
		expect(t, m.Put(&short, 0, 0), rma.ErrArg)
		if m.Block(-1) != (matrix.Patch{}) || m.Block(c.Size()) != (matrix.Patch{}) {
			t.Error("a rank that does not exist has a block")
		}
		err := m.Sync()
		if mat.Sum(m.Local()) != 0 || !mat.Equal(d, ones(3, 4)) {
			t.Error("a refused call changed memory")
		}
		return err
	})
}

func TestNewFailsOnAllRanks(t *testing.T) {
	withMatrix(t, 1, 1, func(t *testing.T, c *comm.Comm, _ *matrix.Matrix) error {
		odd := c.Rank() % 2
		expect(t, second(matrix.New(nil, 1, 1)), rma.ErrArg)
		expect(t, second(matrix.New(c, 0, 1)), rma.ErrArg)
		expect(t, second(matrix.New(c, 1, math.MinInt)), rma.ErrArg)
		expect(t, second(matrix.New(c, 8, 8, matrix.Grid(0, 1))), rma.ErrArg)
		expect(t, second(matrix.New(c, 8, 8, matrix.Grid(3, 2))), rma.ErrArg)
		expect(t, second(matrix.New(c, odd, 8)), rma.ErrMismatch)
		expect(t, second(matrix.New(c, 8, 8, matrix.Grid(2, 2+odd))), rma.ErrMismatch)
		expect(t, second(matrix.New(c, 8, 8, matrix.Grid(1+odd, 2))), rma.ErrMismatch)
		expect(t, second(matrix.New(c, math.MaxInt, math.MaxInt)), rma.ErrNoMemory)
		return nil
	})
}

func TestNilAndFreed(t *testing.T) {
	withMatrix(t, 1, 1, func(t *testing.T, c *comm.Comm, _ *matrix.Matrix) error {
		freed, err := matrix.New(c, 2, 2)
		if err := errors.Join(err, freed.Free()); err != nil {
			return err
		}
		for m, cause := range map[*matrix.Matrix]error{nil: rma.ErrArg, {}: rma.ErrArg, freed: rma.ErrClosed} {
			d := ones(1, 1)
			for _, err := range []error{
				m.Get(d, 0, 0), m.Put(d, 0, 0), m.Accumulate(d, 0, 0, rma.Sum), m.Sync(), m.Free(),
				second(m.Fetch(matrix.Patch{})), second(m.Owner(0, 0)), second(m.FetchAndOp(1, 0, 0, rma.Sum)),
			} {
				expect(t, err, cause)
			}
			if !m.Local().IsEmpty() {
				t.Error("Local is not empty")
			}
		}
		return nil
	})
}

func TestSurvivorsKeepTheirBlocks(t *testing.T) {
	onTransports(t, func(t *testing.T, transport comm.Option) {
		crash := errors.New("crash")
		err := comm.Local(3, func(c *comm.Comm) error {
			m, err := matrix.New(c, 3, 2, matrix.Grid(3, 1))
			if _, agreeErr := c.Agree(true); err != nil || agreeErr != nil {
				t.Error(err, agreeErr)
			}
			if c.Rank() == 2 {
				return crash
			}
			if _, err := comm.Recv(c, []byte{}, 2, 0); !errors.Is(err, rma.ErrRankFailed) {
				t.Errorf("waiting for the crash: %v", err)
			}
			expect(t, m.Get(ones(3, 2), 0, 0), rma.ErrRankFailed)
			expect(t, m.Sync(), rma.ErrRankFailed)
			row, other := mat.NewDense(1, 2, nil), 1-c.Rank()
			_, err = comm.Sendrecv(c, []byte{}, other, 0, []byte{}, other, 0) // after both Gets
			if err := errors.Join(err, m.Put(ones(1, 2), other, 0), m.Get(row, other, 0), m.Free()); err != nil || mat.Sum(row) != 2 {
				t.Errorf("between survivors: %v, %v", row, err)
			}
			return nil
		}, transport)
		if !errors.Is(err, crash) {
			t.Errorf("got %v, want the crash", err)
		}
	})
}
