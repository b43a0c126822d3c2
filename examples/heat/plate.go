package main

import (
	"errors"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"slices"
)

// strip is some rows of a plate that is n cells wide. Rows 0 and rows+1 belong to its neighbours.
type strip struct {
	n, rows   int
	now, next []float64
}

// newStrip returns the plate's rows from first up to end: cold, but for a ring and a disc.
func newStrip(n, first, end int) *strip {
	rows := end - first
	s := &strip{n, rows, make([]float64, (rows+2)*n), make([]float64, (rows+2)*n)}
	for i := range rows {
		for j := range n {
			x, y := float64(j)/float64(n), float64(first+i)/float64(n)
			if math.Abs(math.Hypot(x-0.42, y-0.42)-0.24) < 0.04 || math.Hypot(x-0.78, y-0.78) < 0.08 {
				s.row(i + 1)[j] = 1
			}
		}
	}
	return s
}

func (s *strip) row(i int) []float64 { return s.now[i*s.n : (i+1)*s.n] }

func (s *strip) inner() []float64 { return s.now[s.n : (s.rows+1)*s.n] }

// step replaces each cell with the mean of itself and the four beside it.
func (s *strip) step() {
	for i := 1; i <= s.rows; i++ {
		above, row, below := s.row(i-1), s.row(i), s.row(i+1)
		for j := 1; j < s.n-1; j++ {
			s.next[i*s.n+j] = (above[j] + below[j] + row[j-1] + row[j] + row[j+1]) / 5
		}
	}
	s.now, s.next = s.next, s.now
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
