package matrix_test

import (
	"errors"
	"flag"
	"fmt"
	"testing"

	"go.uber.org/goleak"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window/matrix"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line overrides it
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func onTransports(t *testing.T, test func(*testing.T, comm.Option)) {
	for _, name := range []string{"shm", "tcp"} {
		t.Run(name, func(t *testing.T) { test(t, comm.WithTransport(name)) })
	}
}

var combine = map[rma.Op]func(a, b float64) float64{
	rma.Sum:     func(a, b float64) float64 { return a + b },
	rma.Prod:    func(a, b float64) float64 { return a * b },
	rma.Min:     func(a, b float64) float64 { return min(a, b) },
	rma.Max:     func(a, b float64) float64 { return max(a, b) },
	rma.Replace: func(_, b float64) float64 { return b },
}

// step is one call by one rank. Its local side is a view, with a margin all round.
type step struct {
	Call         string
	Rank, Margin int
	Patch        matrix.Patch
	Op           rma.Op
}

func view(d *mat.Dense, p matrix.Patch) *mat.Dense {
	return d.Slice(p.Row, p.Row+p.Rows, p.Col, p.Col+p.Cols).(*mat.Dense)
}

// run makes the call if it is this rank's, and follows it in the model on every rank.
func (s step) run(rank int, m *matrix.Matrix, model *mat.Dense) (err error) {
	p, mine := s.Patch, rank == s.Rank
	whole := mat.NewDense(p.Rows+2*s.Margin, p.Cols+2*s.Margin, nil)
	whole.Apply(func(i, j int, _ float64) float64 { return float64(31*i - 7*j + s.Rank + 1) }, whole)
	inner := matrix.Patch{Row: s.Margin, Col: s.Margin, Rows: p.Rows, Cols: p.Cols}
	buf, want, target := view(whole, inner), mat.DenseCopyOf(whole), view(model, p)
	switch s.Call {
	case "Get":
		if mine {
			err = m.Get(buf, p.Row, p.Col)
			view(want, inner).Copy(target)
		}
	case "Put":
		if target.Copy(buf); mine {
			err = m.Put(buf, p.Row, p.Col)
		}
	case "Accumulate":
		target.Apply(func(i, j int, v float64) float64 { return combine[s.Op](v, buf.At(i, j)) }, target)
		if mine {
			err = m.Accumulate(buf, p.Row, p.Col, s.Op)
		}
	case "FetchAndOp":
		old := target.At(0, 0)
		if target.Set(0, 0, combine[s.Op](old, 3)); mine {
			if got, err := m.FetchAndOp(3, p.Row, p.Col, s.Op); err != nil || got != old {
				return fmt.Errorf("fetched %v, want %v; error: %w", got, old, err)
			}
		}
	case "Local":
		if b := m.Block(s.Rank); b.Rows > 0 {
			block := view(model, b)
			if block.Scale(-2, block); mine {
				local := m.Local()
				local.Scale(-2, local)
			}
		}
	}
	if err == nil && !mat.Equal(whole, want) {
		return fmt.Errorf("local side:\n%v\nwant:\n%v", mat.Formatted(whole), mat.Formatted(want))
	}
	return err
}

// compare checks all that this rank can see of m against the model.
func compare(rank int, m *matrix.Matrix, model *mat.Dense) error {
	rows, cols := m.Dims()
	all, err := m.Fetch(matrix.Patch{Rows: rows, Cols: cols})
	if err != nil {
		return err
	}
	if !mat.Equal(all, model) {
		return fmt.Errorf("matrix:\n%v\nwant:\n%v", mat.Formatted(all), mat.Formatted(model))
	}
	b := m.Block(rank)
	if b == (matrix.Patch{}) {
		if !m.Local().IsEmpty() {
			return errors.New("a rank with no block has local elements")
		}
		return m.Put(m.Local(), b.Row, b.Col)
	}
	if !mat.Equal(m.Local(), view(model, b)) {
		return fmt.Errorf("block %+v:\n%v", b, mat.Formatted(m.Local()))
	}
	if owner, err := m.Owner(b.Row+b.Rows-1, b.Col+b.Cols-1); err != nil || owner != rank {
		return fmt.Errorf("block %+v ends at rank %d; error: %w", b, owner, err)
	}
	return nil
}

func TestAgainstDense(t *testing.T) {
	onTransports(t, func(t *testing.T, transport comm.Option) {
		rapid.Check(t, func(t *rapid.T) {
			draw := func(t *rapid.T, name string, lo, hi int) int { return rapid.IntRange(lo, hi).Draw(t, name) }
			ranks, rows, cols := draw(t, "ranks", 1, 6), draw(t, "rows", 1, 24), draw(t, "cols", 1, 24)
			var opts []matrix.Option
			if down := draw(t, "down", 0, ranks); down > 0 {
				opts = append(opts, matrix.Grid(down, ranks/down))
			}
			steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
				p := matrix.Patch{Rows: rows - draw(t, "shorter", 0, rows-1), Cols: cols - draw(t, "narrower", 0, cols-1)}
				p.Row, p.Col = draw(t, "row", 0, rows-p.Rows), draw(t, "col", 0, cols-p.Cols)
				return step{
					Call: rapid.SampledFrom([]string{"Put", "Get", "Accumulate", "FetchAndOp", "Local"}).Draw(t, "call"),
					Op:   rapid.SampledFrom([]rma.Op{rma.Sum, rma.Prod, rma.Min, rma.Max, rma.Replace}).Draw(t, "op"),
					Rank: draw(t, "rank", 0, ranks-1), Margin: draw(t, "margin", 0, 2), Patch: p,
				}
			}), 4, 16).Draw(t, "steps")

			err := comm.Local(ranks, func(c *comm.Comm) error {
				m, err := matrix.New(c, rows, cols, opts...)
				if err != nil {
					return err
				}
				model := mat.NewDense(rows, cols, nil)
				for _, s := range steps {
					if err := errors.Join(s.run(c.Rank(), m, model), m.Sync()); err != nil {
						return fmt.Errorf("%+v: %w", s, err)
					}
				}
				return errors.Join(compare(c.Rank(), m, model), m.Free())
			}, transport)
			if err != nil {
				t.Fatal(err)
			}
		})
	})
}
