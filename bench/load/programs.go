package main

import (
	"cmp"
	"fmt"
)

// Three small programs, bound by communication. A step is one iteration, and checks its answer.

func wrong(got, want float64) error { return fmt.Errorf("the answer is %v, not %v", got, want) }

// halo has one row on each rank of a ring. Each cell becomes one more than the mean of the two that its
// neighbours have, so after a start from 0 it counts the steps. Halos alternate between two places.
func halo(r *rank, i int) error {
	const width = 128
	row, at := r.dst[:width], i%2*2*width
	if i == 0 {
		clear(row)
	}
	if err := cmp.Or(r.win.Put(row, r.next, at), r.win.Put(row, r.prev, at+width), r.win.Fence()); err != nil {
		return err
	}
	mem := r.win.Local()[at:]
	above, below := mem[:width], mem[width:2*width]
	for k := range row {
		row[k] = (above[k]+below[k])/2 + 1
	}
	if row[i%width] != float64(i+1) {
		return wrong(row[i%width], float64(i+1))
	}
	return nil
}

const order = 128 // of the matrix

// transpose has order/size rows of a matrix on each rank, and puts each block where it belongs, turned.
func transpose(r *rank, i int) error {
	rows, at := order/r.size, i%2*order*order
	row, column := i%rows, i/rows%rows // of a cell in each block, which gets a new value
	for to := range r.size {
		r.dst[row*order+to*rows+column] = float64(i + r.me)
		if err := r.win.PutLayout(r.dst[to*rows:], r.rowPart, to, at+r.me*rows, r.columns); err != nil {
			return err
		}
	}
	if err := r.win.Fence(); err != nil {
		return err
	}
	if got := r.win.Local()[at+column*order+r.next*rows+row]; got != float64(i+r.next) {
		return wrong(got, float64(i+r.next))
	}
	return nil
}

// wavefront sweeps a grid in which each cell is left + above - diagonal, so that it is the sum of its
// coordinates. Each rank has some columns, and gets the left edge of each row from the rank before it.
func wavefront(r *rank, _ int) error {
	const rows, width = 32, 16
	var line [width + 1]float64
	for k := range line {
		line[k] = float64(r.me*width + k)
	}
	before, after := []int{r.prev}, []int{r.next}
	for row := 1; row <= rows; row++ {
		diagonal := line[0]
		if line[0] = float64(row); r.me > 0 {
			if err := cmp.Or(r.win.Post(before), r.win.Wait()); err != nil {
				return err
			}
			line[0] = r.win.Local()[row]
		}
		for k := 1; k <= width; k++ {
			line[k], diagonal = line[k-1]+line[k]-diagonal, line[k]
		}
		if r.dst[0] = line[width]; r.next > 0 {
			if err := cmp.Or(r.win.Start(after), r.win.Put(r.dst[:1], r.next, row), r.win.Complete()); err != nil {
				return err
			}
		}
	}
	if want := float64(rows + (r.me+1)*width); line[width] != want {
		return wrong(line[width], want)
	}
	return nil
}
