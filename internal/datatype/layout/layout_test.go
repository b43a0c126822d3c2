package layout

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestLayoutsPickWhatLoopsWould(t *testing.T) {
	check(t, func(t *rapid.T) {
		m := drawModel(t)
		if m.Err() != nil || m.Count() != len(m.want) || m.Span() != m.span() || m.Overlaps() != m.overlaps() {
			t.Fatalf("error %v, count %d, span %d, overlaps %v for %v", m.Err(), m.Count(), m.Span(), m.Overlaps(), m.want)
		}
		start, ok := m.Run()
		if ok && !slices.Equal(m.want, loops(start, []int{m.Count()}, []int{1})) {
			t.Fatalf("%v is not one run from %d", m.want, start)
		}
		if !ok && slices.Equal(m.want, loops(m.want[0], []int{m.Count()}, []int{1})) {
			t.Fatalf("%v is one run", m.want)
		}
	})
}

func TestCursorResumesAnywhere(t *testing.T) {
	check(t, func(t *rapid.T) {
		m := drawModel(t)
		skip, limit := rapid.IntRange(0, m.Count()+2).Draw(t, "skip"), rapid.IntRange(1, 40).Draw(t, "limit")
		c := m.Cursor(skip)
		if _, n := c.Next(-1); n != 0 {
			t.Fatalf("a negative limit gave %d elements", n)
		}
		var got []int
		for start, n := c.Next(limit); n > 0; start, n = c.Next(limit) {
			if n > limit {
				t.Fatalf("a run of %d", n)
			}
			got = append(got, loops(start, []int{n}, []int{1})...)
		}
		if want := m.want[min(skip, len(m.want)):]; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestOverlapOfInterleavedDimensions(t *testing.T) {
	check(t, func(t *rapid.T) {
		n := rapid.IntRange(2, 6).Draw(t, "dims")
		counts, strides := ints(t, "counts", n, 2, 3), ints(t, "strides", n, 20, 150)
		m := model{Strided(counts, strides), loops(0, counts, strides)}
		if m.Overlaps() != m.overlaps() {
			t.Fatalf("Overlaps is %v", m.Overlaps())
		}
	})
}

func TestOverlapOfHugeLayouts(t *testing.T) {
	const n = 1 << 14
	for name, c := range map[string]struct {
		l    Layout
		want bool
	}{
		"transpose":      {Strided([]int{n, n}, []int{1, n}), false},
		"one too narrow": {Strided([]int{n, n}, []int{1, n - 1}), true},
		"coprime":        {Strided([]int{n, n}, []int{n + 1, n}), false},
		"coprime, wider": {Strided([]int{n + 1, n + 2}, []int{n + 1, n}), true},
		"to the limit":   {Strided([]int{2, 2}, []int{math.MaxInt / 2, math.MaxInt/2 - 1}), false},
		"one element":    {Vector(math.MaxInt, 1, 0), true},
	} {
		if c.l.Err() != nil || c.l.Overlaps() != c.want {
			t.Errorf("%s: error %v, overlaps %v", name, c.l.Err(), c.l.Overlaps())
		}
	}
}

func TestAPrefixEndsInsideABlock(t *testing.T) {
	c := Vector(2, 2, 4).Prefix(3).Cursor(0)
	for _, want := range []int{2, 1, 0} {
		if _, n := c.Next(9); n != want {
			t.Errorf("a run of %d, want %d", n, want)
		}
	}
}

func TestInvalidLayoutsSayWhyAndPickNothing(t *testing.T) {
	const most = math.MaxInt
	tooMany := slices.Repeat([]int{1}, MaxDims+1)
	for i, c := range []struct {
		l   Layout
		why string
	}{
		{Contiguous(-1), "negative"},
		{Vector(-1, 1, 1), "count -1"},
		{Vector(1, -1, 1), "block -1"},
		{Vector(3, 1, -most), "overflows"},
		{Vector(2, 1, most), "overflows"},
		{Vector(most, 2, 0), "overflows"},
		{Vector(most/2+1, 2, 2), "overflows"},
		{Strided(nil, nil), "0 dimensions"},
		{Strided(tooMany, tooMany), "17 dimensions"},
		{Strided([]int{1}, nil), "1 counts and 0 strides"},
		{Strided([]int{1, -2}, []int{1, 2}), "dimension 1"},
		{Strided([]int{5, 2}, []int{most/2 + 1, 1}), "overflows"},
		{Indexed([]int{1}, nil), "1 blocks and 0 displacements"},
		{Indexed([]int{1, -1}, []int{0, 0}), "block 1"},
		{Indexed([]int{1, 1}, []int{-most, most - 1}), "overflows"},
		{Indexed([]int{1}, []int{most}), "overflows"},
		{Indexed([]int{most, most}, []int{0, 0}), "overflows"},
		{Subarray(nil, nil, nil), "0 dimensions"},
		{Subarray([]int{4}, []int{1}, nil), "0 starts"},
		{Subarray([]int{4}, []int{2}, []int{3}), "does not fit"},
		{Subarray([]int{4}, []int{most}, []int{most}), "does not fit"},
		{Subarray([]int{4}, []int{2}, []int{-1}), "does not fit"},
		{Subarray([]int{most, 2}, []int{1, 1}, []int{0, 0}), "overflows"},
	} {
		if err := c.l.Err(); err == nil || !strings.Contains(err.Error(), c.why) {
			t.Errorf("case %d: error %v, want %q", i, err, c.why)
		}
		piece, n := c.l.AppendPiece(nil, 0, 1, 1024)
		if _, run := c.l.Run(); run || c.l.Count() != 0 || c.l.Span() != 0 || picks(c.l, 0, 1) != nil || piece != nil || n != 0 {
			t.Errorf("case %d picks something", i)
		}
	}
}

func TestLayoutsReachTheLargestIndex(t *testing.T) {
	const most = math.MaxInt
	for i, l := range []Layout{
		Contiguous(most), Vector(2, 1, most-1), Indexed([]int{1, 1}, []int{0, most - 1}),
		Subarray([]int{most}, []int{1}, []int{most - 1}),
	} {
		if last := picks(l, l.Count()-1, 2); l.Span() != most || !slices.Equal(last, []int{most - 1}) {
			t.Errorf("case %d: error %v, span %d, last %v", i, l.Err(), l.Span(), last)
		}
	}
}

func TestConstructorsKeepNoArgument(t *testing.T) {
	a, b := []int{2, 2}, []int{7, 3}
	strided, indexed := Strided(a, b), Indexed(a, b)
	clear(a)
	clear(b)
	if s, i := picks(strided, 0, 9), picks(indexed, 0, 9); !slices.Equal(s, []int{0, 3, 7, 10}) || !slices.Equal(i, []int{7, 8, 3, 4}) {
		t.Errorf("got %v and %v", s, i)
	}
}

func TestMemoryGrowsWithTheDescriptionOnly(t *testing.T) {
	const n, rounds = 1 << 14, 100
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range rounds {
		for _, l := range []Layout{
			Vector(n*n, 1, 2), Strided([]int{n, n}, []int{1, n}),
			Indexed([]int{n * n, n * n}, []int{2 * n * n, 0}),
			Subarray([]int{2 * n, 2 * n}, []int{n, n}, []int{1, 1}),
		} {
			if piece, picked := l.AppendPiece(nil, 0, 0, 512); picked != l.Count() || picked < n*n || l.Overlaps() {
				t.Fatalf("%d bytes describe %d of %d elements", len(piece), picked, l.Count())
			}
		}
	}
	runtime.ReadMemStats(&after)
	if used := (after.TotalAlloc - before.TotalAlloc) / rounds; used > 8<<10 {
		t.Errorf("four layouts took %d bytes", used)
	}
}
