// Package result writes and reads Go benchmark lines, and rounds figures for people.
package result

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"
)

// Units that one program writes and another reads.
const (
	Time   = "ns/op"
	Allocs = "allocs/op"
	Share  = "share"
	P99    = "p99_ns"
)

// SweepSizes are the bytes in the names Put/bytes=N and Get/bytes=N.
var SweepSizes = []int{8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 1 << 20}

// A Line is one benchmark's result.
type Line struct {
	Name    string // without "Benchmark"
	N       int64
	Metrics []Metric
}

// A Metric is one figure of a Line.
type Metric struct {
	Value float64
	Unit  string
}

// Timed returns the line for n operations that took d in all.
func Timed(name string, n int64, d time.Duration) Line {
	return Line{Name: name, N: n}.With(float64(d)/float64(n), Time)
}

// With returns l with one more figure.
func (l Line) With(value float64, unit string) Line {
	l.Metrics = append(slices.Clip(l.Metrics), Metric{value, unit})
	return l
}

// Get returns the figure with the given unit.
func (l Line) Get(unit string) (value float64, ok bool) {
	for _, m := range l.Metrics {
		if m.Unit == unit {
			return m.Value, true
		}
	}
	return 0, false
}

func (l Line) String() string {
	text := fmt.Sprintf("%-44s %10d", "Benchmark"+l.Name, l.N)
	for _, m := range l.Metrics {
		text += fmt.Sprintf(" %10s %s", round(m.Value, 4), m.Unit)
	}
	return text
}

// Parse returns the benchmark lines of a program's output, and ignores the rest.
func Parse(output string) (lines []Line) {
	for text := range strings.Lines(output) {
		if l, ok := parseLine(strings.Fields(text)); ok {
			lines = append(lines, l)
		}
	}
	return lines
}

func parseLine(fields []string) (l Line, ok bool) {
	if len(fields) < 4 || len(fields)%2 != 0 {
		return l, false
	}
	var err error
	l.Name, ok = strings.CutPrefix(fields[0], "Benchmark")
	if l.N, err = strconv.ParseInt(fields[1], 10, 64); err != nil {
		return l, false
	}
	for pair := range slices.Chunk(fields[2:], 2) {
		value, err := strconv.ParseFloat(pair[0], 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return l, false
		}
		l = l.With(value, pair[1])
	}
	return l, ok
}

// Median returns the middle of one or more values, or the mean of the middle two.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return stat.Mean(sorted[(len(sorted)-1)/2:len(sorted)/2+1], nil)
}

// round keeps the given number of significant digits, and all digits before the point.
func round(v float64, digits int) string {
	if v == math.Trunc(v) {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	decimals := digits - 1 - int(math.Floor(math.Log10(math.Abs(v))))
	return strconv.FormatFloat(v, 'f', max(decimals, 0), 64)
}

// Number writes v to three digits, or more if they come before the point.
func Number(v float64) string { return round(v, 3) }

// Nanoseconds writes a time to three digits, with its unit.
func Nanoseconds(ns float64) string { return scaled(ns, 1000, " ns", " µs", " ms", " s") }

// Count writes a large number to three digits, as in 1.25M.
func Count(n float64) string { return scaled(n, 1000, "", "k", "M", "G") }

// Bytes writes a size to three digits, with its binary unit.
func Bytes(n float64) string { return scaled(n, 1024, " B", " KiB", " MiB", " GiB") }

func scaled(v, step float64, units ...string) string {
	for len(units) > 1 && math.Round(v) >= step {
		v, units = v/step, units[1:]
	}
	return Number(v) + units[0]
}

// Loads are the workloads of bench/load. The first LoadsWithoutWindow use no window.
var Loads = []string{
	"Messages64", "PingPong1KiB", "PingPong64KiB", "PingPong8MiB", "Allreduce512B", "Allreduce128KiB",
	"Allreduce8MiB", "Allgather64KiB", "Alltoall64KiB", "Bcast1MiB", "Iallreduce8B", "Iallreduce512B", "Iallreduce128KiB",
	"StridedHalo", "RGet64", "AccFace", "PutFace", "GetBlocks",
	"Put4KiB", "Put256KiB", "Put8MiB", "Get4KiB", "Get256KiB", "Get8MiB", "Acc4KiB", "Acc256KiB", "Acc8MiB",
	"FetchAddShared", "FetchAddApart", "Updates64", "FlagPingPong", "MakeWindow", "Halo", "Transpose", "Wavefront",
}

// LoadsWithoutWindow is described at Loads.
const LoadsWithoutWindow = 14
