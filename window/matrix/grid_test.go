package matrix

import (
	"testing"

	"pgregory.net/rapid"
)

func TestChosenGrid(t *testing.T) {
	for _, c := range []struct{ rows, cols, ranks, down, across int }{
		{100, 100, 1, 1, 1}, {100, 101, 4, 2, 2}, {100, 100, 7, 7, 1}, {1000, 10, 4, 4, 1},
		{10, 1000, 4, 1, 4}, {1, 100, 5, 1, 5}, {2, 2, 7, 2, 2}, {3, 3, 7, 3, 2}, {1, 1, 9, 1, 1},
	} {
		if g := chooseGrid(c.rows, c.cols, c.ranks); g.down.parts != c.down || g.across.parts != c.across {
			t.Errorf("%+v: got %+v", c, g)
		}
	}
}

// The pieces of a patch cover it exactly, and no owner has two: so each gets one transfer.
func TestOnePiecePerOwner(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(lo, hi int) int { return rapid.IntRange(lo, hi).Draw(t, "n") }
		rows, cols, ranks := draw(1, 30), draw(1, 30), draw(1, 40)
		g := chooseGrid(rows, cols, ranks)
		p := Patch{Row: draw(0, rows), Col: draw(0, cols)}
		p.Rows, p.Cols = draw(0, rows-p.Row), draw(0, cols-p.Col)
		inside := func(a, b Patch) bool {
			return a.Row >= b.Row && a.Col >= b.Col && a.Row+a.Rows <= b.Row+b.Rows && a.Col+a.Cols <= b.Col+b.Cols
		}
		seen, area := map[int]bool{}, 0
		for q := range g.pieces(p) {
			if seen[q.owner] || q.owner >= ranks || q.Rows*q.Cols == 0 || !inside(q.Patch, p) || !inside(q.Patch, g.block(q.owner)) {
				t.Fatalf("grid %+v, patch %+v: piece %+v after owners %v", g, p, q, seen)
			}
			seen[q.owner] = true
			area += q.Rows * q.Cols
		}
		if area != p.Rows*p.Cols {
			t.Fatalf("grid %+v: the pieces of %+v hold %d elements", g, p, area)
		}
	})
}
