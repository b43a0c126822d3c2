// Heat lets hot spots spread over a square plate with cold edges, until little changes. The ranks form a grid, and each
// computes a tile. They exchange their tiles' edges in four ways (see halo.go). The program compares each result with
// that of one rank, and draws the plate.
//
//	rmarun -n 4 heat [-steps 200] [-o heat.png]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

func main() {
	steps := flag.Uint("steps", 200, "the most time steps")
	output := flag.String("o", "heat.png", "the picture to write")
	flag.Parse()

	comm.Main(func(world *comm.Comm) error {
		n := (127/world.Size() + 1) * world.Size() // so that all tiles have one size
		serial, err := solve(world.Self(), n, *steps, byFence)
		if err != nil {
			return err
		}
		for _, m := range methods {
			plate, err := solve(world, n, *steps, m.exchange)
			if err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
			if !slices.Equal(plate, serial) {
				return fmt.Errorf("%s: the plate differs from the serial one", m.name)
			}
		}
		if world.Rank() != 0 {
			return nil
		}
		if err := draw(*output, serial, n); err != nil {
			return err
		}
		fmt.Printf("ok: messages, fence, PSCW and notify match the serial run; wrote %s\n", *output)
		return nil
	})
}

// solve returns the whole plate.
func solve(c *comm.Comm, n int, steps uint, exchange func(*tile) error) ([]float64, error) {
	dims := make([]int, 2)
	if err := comm.Dims(c.Size(), dims); err != nil {
		return nil, err
	}
	grid, err := comm.NewCart(c, dims, nil)
	if err != nil {
		return nil, err
	}
	defer grid.Close()
	t, err := newTile(grid, n)
	if err != nil {
		return nil, err
	}
	defer t.w.Close()

	// The ranks find the largest change of one step while they take the next.
	const small = 1e-3
	change := []float64{1}
	var reduction *rma.Request
	for range steps {
		if err := exchange(t); err != nil {
			return nil, err
		}
		mine := t.step()
		if err := reduction.Wait(context.Background()); err != nil {
			return nil, err
		}
		if change[0] < small {
			break
		}
		if reduction, err = comm.Iallreduce(grid.Comm, change, []float64{mine}, rma.Max); err != nil {
			return nil, err
		}
	}

	size := []int{t.rows, t.columns}
	mine, tiles, plate := make([]float64, t.rows*t.columns), make([]float64, n*n), make([]float64, n*n)
	err = errors.Join(
		reduction.Wait(context.Background()),
		rma.Pack(mine, t.cells(), rma.Subarray([]int{t.rows + 2, t.columns + 2}, size, []int{1, 1})),
		comm.Allgather(grid.Comm, tiles, mine),
	)
	for rank := range grid.Size() {
		at := grid.Coords(rank)
		place := rma.Subarray([]int{n, n}, size, []int{at[0] * t.rows, at[1] * t.columns})
		err = errors.Join(err, rma.Unpack(plate, place, tiles[rank*len(mine):]))
	}
	return plate, errors.Join(err, t.w.Free())
}
