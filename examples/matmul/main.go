// Matmul multiplies two distributed matrices, as Global Arrays programs do. Ranks draw task numbers
// from a shared counter. A task gets a tile of A and a tile of B, and adds their product to C.
//
//	rmarun -n 4 matmul
package main

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
	"github.com/onesided/onesided/window/matrix"
)

const (
	n     = 200
	tile  = 48
	tiles = (n + tile - 1) / tile // along one side
	tasks = tiles * tiles * tiles
)

func main() { comm.Main(run) }

func run(world *comm.Comm) error {
	a, errA := matrix.New(world, n, n)
	b, errB := matrix.New(world, n, n)
	c, errC := matrix.New(world, n, n)
	counter, err := window.Allocate[int64](world, 1)
	if err := errors.Join(errA, errB, errC, err); err != nil {
		return err
	}
	defer a.Close()
	defer b.Close()
	defer c.Close()
	defer counter.Close()
	fill(a.Local(), a.Block(world.Rank()), math.Sin)
	fill(b.Local(), b.Block(world.Rank()), math.Cos)
	if err := errors.Join(a.Sync(), b.Sync(), counter.LockAll()); err != nil {
		return err
	}

	for {
		task, err := counter.FetchAndOp(1, 0, 0, rma.Sum)
		if err != nil {
			return err
		}
		if task >= tasks {
			break
		}
		i, j, k := int(task/tiles/tiles), int(task/tiles%tiles), int(task%tiles)
		left, errA := a.Fetch(tileAt(i, k))
		right, errB := b.Fetch(tileAt(k, j))
		if err := errors.Join(errA, errB); err != nil {
			return err
		}
		var product mat.Dense
		product.Mul(left, right)
		if err := c.Accumulate(&product, i*tile, j*tile, rma.Sum); err != nil {
			return err
		}
	}
	if err := errors.Join(counter.UnlockAll(), c.Sync()); err != nil {
		return err
	}

	if world.Rank() == 0 {
		if err := check(c); err != nil {
			return err
		}
		fmt.Printf("ok: the %d by %[1]d product from %d tasks matches gonum's\n", n, tasks)
	}
	return errors.Join(counter.Free(), a.Free(), b.Free(), c.Free())
}

func tileAt(i, j int) matrix.Patch {
	return matrix.Patch{Row: i * tile, Col: j * tile, Rows: min(tile, n-i*tile), Cols: min(tile, n-j*tile)}
}

// fill gives d, which holds the patch p of a matrix, values that depend on their place in the whole.
func fill(d *mat.Dense, p matrix.Patch, f func(float64) float64) {
	for i := range p.Rows {
		for j := range p.Cols {
			d.Set(i, j, f(float64((p.Row+i+1)*(p.Col+j+2))))
		}
	}
}

// check compares c with the product that gonum computes on this rank alone.
func check(c *matrix.Matrix) error {
	all := matrix.Patch{Rows: n, Cols: n}
	got, err := c.Fetch(all)
	if err != nil {
		return err
	}
	a, b, want := mat.NewDense(n, n, nil), mat.NewDense(n, n, nil), new(mat.Dense)
	fill(a, all, math.Sin)
	fill(b, all, math.Cos)
	if want.Mul(a, b); !mat.EqualApprox(got, want, 1e-10) {
		return errors.New("the product differs from gonum's")
	}
	return nil
}
