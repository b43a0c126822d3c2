package layout

import (
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// model is a layout beside the plain list of the indexes that it should pick.
type model struct {
	Layout
	want []int
}

func (m model) span() int {
	if len(m.want) == 0 {
		return 0
	}
	return slices.Max(m.want) + 1
}

func (m model) overlaps() bool {
	return len(slices.Compact(slices.Sorted(slices.Values(m.want)))) < len(m.want)
}

// loops lists the indexes of nested loops, the first outermost.
func loops(start int, counts, strides []int) []int {
	if len(counts) == 0 {
		return []int{start}
	}
	var all []int
	for i := range counts[0] {
		all = append(all, loops(start+i*strides[0], counts[1:], strides[1:])...)
	}
	return all
}

func ints(t *rapid.T, label string, n, least, most int) []int {
	return rapid.SliceOfN(rapid.IntRange(least, most), n, n).Draw(t, label)
}

func indexedModel(blocks, disps []int) model {
	var want []int
	for i, n := range blocks {
		want = append(want, loops(disps[i], []int{n}, []int{1})...)
	}
	return model{Indexed(blocks, disps), want}
}

func subarrayModel(t *rapid.T, subsizes []int) model {
	n := len(subsizes)
	starts, sizes, strides := ints(t, "starts", n, 0, 2), ints(t, "margins", n, 0, 2), make([]int, n)
	start, stride := 0, 1
	for k := n - 1; k >= 0; k-- {
		sizes[k] += starts[k] + subsizes[k]
		strides[k], start, stride = stride, start+starts[k]*stride, stride*sizes[k]
	}
	return model{Subarray(sizes, subsizes, starts), loops(start, subsizes, strides)}
}

// drawModel draws any small valid layout.
func drawModel(t *rapid.T) model {
	counts := ints(t, "counts", rapid.IntRange(1, 4).Draw(t, "dims"), 1, 6)
	if rapid.IntRange(0, 30).Draw(t, "empty") == 17 {
		counts[len(counts)/2] = 0
	}
	return drawShaped(t, counts)
}

// drawShaped draws a layout whose count is the product of counts.
func drawShaped(t *rapid.T, counts []int) model {
	total := 1
	for _, n := range counts {
		total *= n
	}
	switch rapid.SampledFrom([]string{"strided", "indexed", "vector", "subarray", "contiguous"}).Draw(t, "form") {
	case "strided":
		strides := ints(t, "strides", len(counts), 0, 60)
		return model{Strided(counts, strides), loops(0, counts, strides)}
	case "indexed":
		var blocks, disps []int
		for at, left := 0, total; left > 0; {
			n := min(rapid.IntRange(0, 9).Draw(t, "block")+len(blocks)%2, left)
			at += rapid.IntRange(0, 3).Draw(t, "gap")
			blocks, disps, at, left = append(blocks, n), append(disps, at), at+n, left-n
		}
		if len(disps) > 0 && rapid.Bool().Draw(t, "disorder") {
			slices.Reverse(blocks)
			slices.Reverse(disps)
			disps[len(disps)/2] += rapid.IntRange(0, 2).Draw(t, "shift")
		}
		return indexedModel(blocks, disps)
	case "vector":
		block := total / max(counts[0], 1)
		stride := max(block+rapid.IntRange(-1, 5).Draw(t, "gap"), 0)
		return model{Vector(counts[0], block, stride), loops(0, []int{counts[0], block}, []int{stride, 1})}
	case "subarray":
		return subarrayModel(t, counts)
	}
	return model{Contiguous(total), loops(0, []int{total}, []int{1})}
}

// picks lists n indexes of l, from number skip on.
func picks(l Layout, skip, n int) (all []int) {
	for c := l.Cursor(skip); len(all) < n; {
		start, run := c.Next(n - len(all))
		if run == 0 {
			break
		}
		all = append(all, loops(start, []int{run}, []int{1})...)
	}
	return all
}

// check runs a property several times as often as -rapid.checks says: its cases are tiny.
func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			property(t)
		}
	})
}
