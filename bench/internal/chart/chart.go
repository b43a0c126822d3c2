// Package chart draws benchmark results as lines, on logarithmic axes but for fractions.
package chart

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// An Axis has a title and a way to write its values. A long vertical title squeezes its panel.
type Axis struct {
	Title  string
	Format func(float64) string
}

// A Panel is one plot of a picture.
type Panel struct {
	Title    string
	X, Y     Axis
	Fraction bool // the vertical axis is linear, from 0 to 1
	series   []series
}

type series struct {
	name   string
	points plotter.XYs
}

// Add adds a point to the named line. A point that a logarithmic axis cannot show is dropped.
func (p *Panel) Add(name string, x, y float64) {
	if !(x > 0 && (y > 0 || y == 0 && p.Fraction)) || math.IsInf(x+y, 0) {
		return
	}
	i := slices.IndexFunc(p.series, func(s series) bool { return s.name == name })
	if i < 0 {
		i, p.series = len(p.series), append(p.series, series{name: name})
	}
	p.series[i].points = append(p.series[i].points, plotter.XY{X: x, Y: y})
}

// ErrEmpty means that no panel has a point.
var ErrEmpty = errors.New("nothing to draw")

// Path checks the name of a file for Save.
func Path(path string) (string, error) {
	if !slices.Contains([]string{"png", "svg", "pdf"}, format(path)) {
		return "", errors.New("want a name that ends in .png, .svg or .pdf")
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return "", fmt.Errorf("there is no folder %s", filepath.Dir(path))
	}
	return path, Writable(filepath.Dir(path))
}

// Writable returns an error unless a file can be made in a folder.
func Writable(dir string) error {
	probe, err := os.CreateTemp(dir, ".probe")
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w", dir, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func format(path string) string { return strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")) }

const (
	panelWidth   = 15 * vg.Centimeter
	panelHeight  = 9.5 * vg.Centimeter
	legendHeight = 1 * vg.Centimeter
	gap          = 0.4 * vg.Centimeter
)

// Save draws the panels that have points, two abreast, over one legend.
func Save(path string, panels ...*Panel) error {
	panels = slices.DeleteFunc(slices.Clone(panels), func(p *Panel) bool { return len(p.series) == 0 })
	if len(panels) == 0 {
		return ErrEmpty
	}
	var names []string
	for _, p := range panels {
		for _, s := range p.series {
			if !slices.Contains(names, s.name) {
				names = append(names, s.name)
			}
		}
	}
	tiles := draw.Tiles{Cols: min(len(panels), 2), Rows: (len(panels) + 1) / 2, PadX: 2 * gap, PadY: gap, PadTop: gap, PadLeft: gap, PadRight: gap}
	return write(path, vg.Length(tiles.Cols)*panelWidth, vg.Length(tiles.Rows)*panelHeight, names, func(page draw.Canvas) {
		for i, panel := range panels {
			panel.plot(names).Draw(tiles.At(page, i%2, i/2))
		}
	})
}

// write saves what paint draws, over the legend of some series.
func write(path string, width, height vg.Length, names []string, paint func(draw.Canvas)) error {
	file, err := draw.NewFormattedCanvas(width, height+legendHeight, format(path))
	if err != nil {
		return err
	}
	page := draw.New(file)
	page.SetColor(color.White)
	page.Fill(page.Path())
	paint(draw.Crop(page, 0, 0, legendHeight, 0))
	drawLegend(page, names)
	var picture bytes.Buffer
	if _, err := file.WriteTo(&picture); err != nil {
		return err
	}
	return os.WriteFile(path, picture.Bytes(), 0o666)
}

// palette is Okabe and Ito's, which colour-blind readers can tell apart.
var palette = []color.Color{
	color.RGBA{0x00, 0x72, 0xb2, 0xff}, color.RGBA{0xd5, 0x5e, 0x00, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
	color.RGBA{0xcc, 0x79, 0xa7, 0xff}, color.RGBA{0xe6, 0x9f, 0x00, 0xff}, color.RGBA{0x56, 0xb4, 0xe9, 0xff},
}

// styled returns the line and the marks of the picture's i-th series.
func styled(i int, points plotter.XYs) (*plotter.Line, *plotter.Scatter) {
	ink := palette[i%len(palette)]
	return &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: ink, Width: 1.5}},
		&plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Color: ink, Radius: 3, Shape: plotutil.Shape(i)}}
}

func drawLegend(page draw.Canvas, names []string) {
	left := 4 * gap
	for i, name := range names {
		legend := plot.NewLegend()
		legend.Left, legend.XOffs, legend.YOffs = true, left, gap/2
		line, marks := styled(i, nil)
		legend.Add(name, line, marks)
		legend.Draw(page)
		left += legend.ThumbnailWidth + legend.TextStyle.Width(name) + 2*gap
	}
}

func (p *Panel) plot(names []string) *plot.Plot {
	out := plot.New()
	out.Title.Text, out.X.Label.Text, out.Y.Label.Text = p.Title, p.X.Title, p.Y.Title
	out.X.Scale = plot.LogScale{}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xdd}, color.Gray{0xdd}
	out.Add(grid)
	var xTicks, yTicks plot.ConstantTicks
	for _, s := range p.series {
		slices.SortFunc(s.points, func(a, b plotter.XY) int { return cmp.Compare(a.X, b.X) })
		out.Add(styled(slices.Index(names, s.name), s.points))
		for _, point := range s.points {
			if tick := (plot.Tick{Value: point.X, Label: p.X.Format(point.X)}); !slices.Contains(xTicks, tick) {
				xTicks = append(xTicks, tick)
			}
		}
	}
	out.X.Min, out.X.Max = out.X.Min/1.1, out.X.Max*1.1
	out.X.Tick.Marker = xTicks
	if p.Fraction {
		out.Y.Min, out.Y.Max = 0, 1.05
		return out
	}
	low, high := int(math.Floor(math.Log10(out.Y.Min))), int(math.Floor(math.Log10(out.Y.Max)))+1
	out.Y.Min, out.Y.Max = math.Pow10(low), math.Pow10(high)
	for power := low; power <= high; power++ {
		decade := math.Pow10(power)
		yTicks = append(yTicks, plot.Tick{Value: decade, Label: p.Y.Format(decade)})
		for step := 2.0; step < 10 && power < high; step++ {
			yTicks = append(yTicks, plot.Tick{Value: step * decade})
		}
	}
	out.Y.Scale, out.Y.Tick.Marker = plot.LogScale{}, yTicks
	return out
}
