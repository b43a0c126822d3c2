package matrix

import (
	"iter"
	"math"
)

// Patch is the rectangle of Rows by Cols elements whose first element is at (Row, Col).
type Patch struct{ Row, Col, Rows, Cols int }

// axis cuts n indexes into 1 to n parts. The first n%parts of them are longer by one.
type axis struct{ n, parts int }

// part returns the first index and the length of part k.
func (a axis) part(k int) (start, n int) {
	n, long := a.n/a.parts, a.n%a.parts
	if k < long {
		return k * (n + 1), n + 1
	}
	return k*n + long, n
}

// find returns the part that holds index i.
func (a axis) find(i int) int {
	n, long := a.n/a.parts, a.n%a.parts
	if i < long*n+long {
		return i / (n + 1)
	}
	return (i - long) / n
}

// grid deals the blocks of a matrix to the first ranks, row by row.
type grid struct{ down, across axis }

// chooseGrid returns, of the grids that use the most ranks, the one with the squarest blocks.
func chooseGrid(rows, cols, ranks int) grid {
	best := grid{axis{rows, 1}, axis{cols, 1}}
	for down := 1; down <= min(ranks, rows); down++ {
		g := grid{axis{rows, down}, axis{cols, min(ranks/down, cols)}}
		if g.owners() > best.owners() || g.owners() == best.owners() && g.girth() <= best.girth() {
			best = g
		}
	}
	return best
}

func (g grid) owners() int { return g.down.parts * g.across.parts }

// girth returns half the perimeter of the largest block.
func (g grid) girth() uint { return uint(g.block(0).Rows) + uint(g.block(0).Cols) }

// block returns what rank owns, which is the zero Patch past the last owner.
func (g grid) block(rank int) (b Patch) {
	if rank < g.owners() {
		b.Row, b.Rows = g.down.part(rank / g.across.parts)
		b.Col, b.Cols = g.across.part(rank % g.across.parts)
	}
	return b
}

// length returns the number of elements that rank owns. If any block's overflows, it returns a
// length that no window can have.
func (g grid) length(rank int) int {
	if largest := g.block(0); largest.Rows > math.MaxInt/largest.Cols {
		return math.MaxInt
	}
	b := g.block(rank)
	return b.Rows * b.Cols
}

func (g grid) contains(p Patch) bool {
	return min(p.Row, p.Col, p.Rows, p.Cols) >= 0 && p.Rows <= g.down.n-p.Row && p.Cols <= g.across.n-p.Col
}

// locate returns the owner of an element, and its displacement there.
func (g grid) locate(row, col int) (rank, disp int) {
	rank = g.down.find(row)*g.across.parts + g.across.find(col)
	b := g.block(rank)
	return rank, (row-b.Row)*b.Cols + col - b.Col
}

// piece is one owner's part of a patch.
type piece struct {
	Patch
	owner, disp, stride int
}

// pieces yields one piece for each owner of an element of p, which lies inside the matrix.
func (g grid) pieces(p Patch) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		if p.Rows == 0 || p.Cols == 0 {
			return
		}
		bottom, right := p.Row+p.Rows, p.Col+p.Cols
		for row, col := p.Row, p.Col; row < bottom; {
			owner, disp := g.locate(row, col)
			b := g.block(owner)
			rows, cols := min(b.Row+b.Rows, bottom)-row, min(b.Col+b.Cols, right)-col
			if !yield(piece{Patch{row, col, rows, cols}, owner, disp, b.Cols}) {
				return
			}
			if col += cols; col == right {
				row, col = row+rows, p.Col
			}
		}
	}
}
