package main

import (
	"errors"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// A tile is one rank's part of the plate, inside a halo that is one cell wide. Its window has two copies, which steps use
// in turn: a neighbour that is a step ahead then overwrites nothing that is still needed.
type tile struct {
	grid          *comm.Cart
	w             *window.Window[float64]
	rows, columns int
	now, next     int // where the copies begin
	directions    []direction
	neighbours    []int
}

// In each direction a tile's edge goes to one rank's halo, and its own halo comes from another. Either is
// comm.ProcNull at the plate's edge.
type direction struct {
	from, to   int
	edge, halo rma.Layout
}

// newTile returns this rank's tile of a plate that is cold, but for a ring and a disc.
func newTile(grid *comm.Cart, n int) (t *tile, err error) {
	t = &tile{grid: grid, rows: n / grid.Dims()[0], columns: n / grid.Dims()[1]}
	size := []int{t.rows + 2, t.columns + 2}
	t.next = size[0] * size[1]
	if t.w, err = window.Allocate[float64](grid.Comm, 2*t.next); err != nil {
		return nil, err
	}
	for dim := range 2 {
		line := func(index int) rma.Layout {
			shape, start := []int{t.rows, t.columns}, []int{1, 1}
			shape[dim], start[dim] = 1, index
			return rma.Subarray(size, shape, start)
		}
		before, after := grid.Shift(dim, 1)
		t.directions = append(t.directions, direction{before, after, line(size[dim] - 2), line(0)}, direction{after, before, line(1), line(size[dim] - 1)})
		t.neighbours = append(t.neighbours, before, after)
	}
	t.neighbours = slices.DeleteFunc(t.neighbours, func(rank int) bool { return rank == comm.ProcNull })
	at := grid.Coords(grid.Rank())
	for i := range t.rows {
		for j := range t.columns {
			x, y := float64(at[1]*t.columns+j)/float64(n), float64(at[0]*t.rows+i)/float64(n)
			if math.Abs(math.Hypot(x-0.42, y-0.42)-0.24) < 0.04 || math.Hypot(x-0.78, y-0.78) < 0.08 {
				t.cells()[(i+1)*size[1]+j+1] = 1
			}
		}
	}
	return t, nil
}

func (t *tile) cells() []float64 { return t.w.Local()[t.now:] }

// step replaces each cell with the mean of itself and the four beside it, and returns the largest change.
func (t *tile) step() (change float64) {
	now, next, width := t.cells(), t.w.Local()[t.next:], t.columns+2
	for i := 1; i <= t.rows; i++ {
		for k := i*width + 1; k <= i*width+t.columns; k++ {
			next[k] = (now[k-width] + now[k+width] + now[k-1] + now[k] + now[k+1]) / 5
			change = max(change, math.Abs(next[k]-now[k]))
		}
	}
	t.now, t.next = t.next, t.now
	return change
}

// draw writes the plate as a PNG, from black through red and yellow to white at its hottest cell.
func draw(path string, plate []float64, n int) error {
	const zoom = 4
	hottest := slices.Max(plate)
	level := func(v float64) uint8 { return uint8(255 * min(max(v, 0), 1)) }
	img := image.NewRGBA(image.Rect(0, 0, zoom*n, zoom*n))
	for y := range zoom * n {
		for x := range zoom * n {
			v := 3 * plate[y/zoom*n+x/zoom] / hottest
			img.SetRGBA(x, y, color.RGBA{R: level(v), G: level(v - 1), B: level(v - 2), A: 255})
		}
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(png.Encode(f, img), f.Close())
}
