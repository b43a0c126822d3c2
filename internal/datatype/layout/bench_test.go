package layout

import "testing"

func BenchmarkCopy(b *testing.B) {
	const n = 1024
	blocks, disps := make([]int, n), make([]int, n)
	for i := range n {
		blocks[i], disps[i] = 1, 16*i+i%3
	}
	for _, c := range []struct {
		name     string
		to, from Layout
	}{
		{"IntoColumn1024", Vector(n, 1, 16), Contiguous(n)},
		{"FromColumn1024", Contiguous(n), Vector(n, 1, 16)},
		{"IntoIndexed1024", Indexed(blocks, disps), Contiguous(n)},
		{"IntoPatch32x32", Subarray([]int{128, 128}, []int{32, 32}, []int{5, 5}), Contiguous(n)},
		{"IntoColumn4", Vector(4, 1, 16), Contiguous(4)},
	} {
		b.Run(c.name, func(b *testing.B) {
			u := Unit{8, 8}
			dst, src := make([]byte, 8*c.to.Span()), make([]byte, 8*c.from.Span())
			for i := range src {
				src[i] = byte(i)
			}
			b.ReportAllocs()
			for b.Loop() {
				Copy(dst, c.to, u, src, c.from, u)
			}
		})
	}
}
