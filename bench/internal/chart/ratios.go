package chart

import (
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Ratios is a plot with a row of dots for each workload, on a logarithmic axis around 1.
type Ratios struct {
	Title       string
	names, rows []string
	points      []plotter.XYs // by series
}

func indexIn(list *[]string, name string) int {
	if !slices.Contains(*list, name) {
		*list = append(*list, name)
	}
	return slices.Index(*list, name)
}

// Add adds a positive ratio to a series.
func (r *Ratios) Add(series, workload string, ratio float64) {
	i := indexIn(&r.names, series)
	if i == len(r.points) {
		r.points = append(r.points, nil)
	}
	r.points[i] = append(r.points[i], plotter.XY{X: ratio, Y: -float64(indexIn(&r.rows, workload))})
}

// Save draws the plot.
func (r *Ratios) Save(path string) error {
	if r.points == nil {
		return ErrEmpty
	}
	out, grid, bottom := plot.New(), plotter.NewGrid(), -float64(len(r.rows))
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xdd}, color.Gray{0xdd}
	out.Add(grid, &plotter.Line{XYs: plotter.XYs{{X: 1, Y: bottom}, {X: 1, Y: 1}}, LineStyle: draw.LineStyle{Color: color.Black, Width: 1}})
	for i, points := range r.points {
		_, dots := styled(i, points)
		out.Add(dots)
	}
	var ratios, rows plot.ConstantTicks
	low, high := math.Floor(math.Log2(out.X.Min)), math.Floor(math.Log2(out.X.Max))+1
	for power := low; power <= high; power++ {
		ratios = append(ratios, plot.Tick{Value: math.Exp2(power), Label: fmt.Sprint(math.Exp2(power))})
	}
	for i, row := range r.rows {
		rows = append(rows, plot.Tick{Value: -float64(i), Label: row})
	}
	out.X.Min, out.X.Max, out.X.Scale, out.X.Tick.Marker = math.Exp2(low), math.Exp2(high), plot.LogScale{}, ratios
	out.X.Label.Text, out.Y.Tick.Marker = r.Title, rows
	return write(path, 2*panelWidth, vg.Length(len(r.rows)+4)*vg.Centimeter/2, r.names, func(page draw.Canvas) {
		out.Draw(draw.Crop(page, gap, -gap, 0, -gap))
	})
}
