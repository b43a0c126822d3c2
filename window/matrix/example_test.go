package matrix_test

import (
	"errors"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window/matrix"
)

// Four ranks add to a patch that lies across all four blocks.
func Example() {
	err := comm.Local(4, func(world *comm.Comm) error {
		m, err := matrix.New(world, 4, 4)
		if err != nil {
			return err
		}
		defer m.Close()
		patch := mat.NewDense(2, 2, []float64{1, 2, 0, -1})
		if err := errors.Join(m.Accumulate(patch, 1, 1, rma.Sum), m.Sync()); err != nil {
			return err
		}
		if world.Rank() == 0 {
			all := mat.NewDense(4, 4, nil)
			if err := m.Get(all, 0, 0); err != nil {
				return err
			}
			fmt.Println(mat.Formatted(all))
		}
		return m.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// ⎡ 0   0   0   0⎤
	// ⎢ 0   4   8   0⎥
	// ⎢ 0   0  -4   0⎥
	// ⎣ 0   0   0   0⎦
}

// Each rank fills its own block in place, and one of them reads a column.
func ExampleMatrix_Local() {
	err := comm.Local(3, func(world *comm.Comm) error {
		m, err := matrix.New(world, 5, 4, matrix.Grid(world.Size(), 1))
		if err != nil {
			return err
		}
		defer m.Close()
		block, local := m.Block(world.Rank()), m.Local()
		for i := range block.Rows {
			for j := range block.Cols {
				local.Set(i, j, float64(10*(block.Row+i)+block.Col+j))
			}
		}
		if err := m.Sync(); err != nil {
			return err
		}
		if world.Rank() == 2 {
			column, err := m.Fetch(matrix.Patch{Col: 3, Rows: 5, Cols: 1})
			if err != nil {
				return err
			}
			fmt.Printf("%+v\n%v\n", block, column.RawMatrix().Data)
		}
		return m.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// {Row:4 Col:0 Rows:1 Cols:4}
	// [3 13 23 33 43]
}
