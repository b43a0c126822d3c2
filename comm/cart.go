package comm

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/rma"
)

// Dims fills the zeros of dims so that its product is ranks, as MPI_Dims_create does. They get factors that are as
// close to each other as they can be, the largest first. ranks is at most math.MaxInt32. After an error dims is as it was.
func Dims(ranks int, dims []int) error {
	left, zeros := ranks, 0
	for _, n := range dims {
		switch {
		case n == 0:
			zeros++
		case n > 0 && left%n == 0:
			left /= n
		default:
			left = 0
		}
	}
	if left < 1 || ranks > math.MaxInt32 || zeros == 0 && left != 1 {
		return group.Named("comm.Dims", -1, fmt.Errorf("%w: no grid of the form %v has %d ranks", rma.ErrArg, dims, ranks))
	}
	var divisors []int
	for d := 1; d <= left/d; d++ {
		if left%d == 0 {
			divisors = append(divisors, d, left/d)
		}
	}
	slices.Sort(divisors)
	factors, _ := factor(left, zeros, slices.Compact(divisors)[1:])
	for i := range dims {
		if dims[i] != 0 {
			continue
		}
		if dims[i] = 1; len(factors) > 0 {
			dims[i], factors = factors[0], factors[1:]
		}
	}
	return nil
}

// factor writes n as a product of at most so many of the ascending divisors, with the largest as small as it can be.
func factor(n, most int, divisors []int) ([]int, bool) {
	for i := 0; i < len(divisors) && n > 1 && most > 0; i++ {
		if d := divisors[i]; n%d == 0 && math.Pow(float64(d), float64(most)) >= float64(n) {
			if rest, ok := factor(n/d, most-1, divisors[:i+1]); ok {
				return append([]int{d}, rest...), true
			}
		}
	}
	return nil, n == 1
}

// Cart is a communicator whose ranks form a grid, in row-major order: the last coordinate changes fastest. Pass
// its Comm to the functions that take one.
type Cart struct {
	*Comm
	dims     []int
	periodic []bool
}

// NewCart is collective, and arranges the ranks of c in a grid; they keep their numbers. All give the same
// arguments. periodic says which dimensions wrap round, and may be nil for none. Ranks beyond the grid get nil.
func NewCart(c *Comm, dims []int, periodic []bool) (*Cart, error) {
	if periodic == nil {
		periodic = make([]bool, len(dims))
	}
	size, status := 1, sameLength("periodic", periodic, dims)
	for _, n := range dims {
		if n < 1 || n > c.Size()/size {
			status = fmt.Errorf("%w: %d ranks cannot form a grid of %v; Dims fills in zeros", rma.ErrArg, c.Size(), dims)
			break
		}
		size *= n
	}
	color := 0
	if c.Rank() >= size {
		color = -1
	}
	return c.grid("comm.NewCart", color, dims, periodic, fmt.Sprint("grid ", dims, ", periodic ", periodic), status)
}

func sameLength(name string, flags []bool, dims []int) error {
	if len(flags) != len(dims) {
		return fmt.Errorf("%w: %s has %d entries for %d dimensions", rma.ErrArg, name, len(flags), len(dims))
	}
	return nil
}

func (c *Comm) grid(op string, color int, dims []int, periodic []bool, shape string, status error) (*Cart, error) {
	call := c.group().Begin(op, -1)
	g, err := c.core().SplitAlike(color, 0, shape, status)
	if g == nil {
		return nil, call.End(0, err)
	}
	return &Cart{(*Comm)(g), slices.Clone(dims), slices.Clone(periodic)}, call.End(0, nil)
}

// orZero lets the methods work on nil.
func (c *Cart) orZero() *Cart { return cmp.Or(c, &Cart{}) }

// Close is [Comm.Close]. For a nil Cart it does nothing.
func (c *Cart) Close() error {
	if c == nil {
		return nil
	}
	return c.Comm.Close()
}

// Rank is [Comm.Rank], and -1 for a nil Cart.
func (c *Cart) Rank() int { return c.orZero().Comm.Rank() }

// Size is [Comm.Size], and 0 for a nil Cart.
func (c *Cart) Size() int { return c.orZero().Comm.Size() }

// Dims returns the number of ranks along each dimension.
func (c *Cart) Dims() []int { return slices.Clone(c.orZero().dims) }

// Periodic returns whether each dimension wraps round.
func (c *Cart) Periodic() []bool { return slices.Clone(c.orZero().periodic) }

// Coords returns a rank's coordinates, or nil if there is no such rank.
func (c *Cart) Coords(rank int) []int {
	if !c.orZero().has(rank) {
		return nil
	}
	coords := make([]int, len(c.dims))
	for i, n := range slices.Backward(c.dims) {
		coords[i], rank = rank%n, rank/n
	}
	return coords
}

// RankAt returns the rank at some coordinates, or ProcNull beyond an edge that does not wrap round. For the wrong
// number of coordinates it returns -1, which every call refuses.
func (c *Cart) RankAt(coords ...int) int {
	if c = c.orZero(); c.Size() == 0 || len(coords) != len(c.dims) {
		return -1
	}
	rank := 0
	for i, n := range c.dims {
		if !c.periodic[i] && uint(coords[i]) >= uint(n) {
			return ProcNull
		}
		rank = rank*n + (coords[i]%n+n)%n
	}
	return rank
}

// Shift returns the ranks that are by steps before and after the caller along a dimension, as [Cart.RankAt] does.
// For a dimension that the grid lacks, both are -1.
func (c *Cart) Shift(dim, by int) (from, to int) {
	if c = c.orZero(); uint(dim) >= uint(len(c.dims)) {
		return -1, -1
	}
	if c.periodic[dim] {
		by %= c.dims[dim]
	}
	coords := c.Coords(c.Rank())
	mine := coords[dim]
	coords[dim] = mine - by
	from = c.RankAt(coords...)
	coords[dim] = mine + by
	return from, c.RankAt(coords...)
}

// Sub is collective, and returns the grid of the ranks that differ from the caller only in the dimensions to keep.
func (c *Cart) Sub(keep []bool) (*Cart, error) {
	c = c.orZero()
	var sub Cart
	color, coords, status := 0, c.Coords(c.Rank()), sameLength("keep", keep, c.dims)
	for i := 0; i < len(coords) && status == nil; i++ {
		if keep[i] {
			sub.dims, sub.periodic = append(sub.dims, c.dims[i]), append(sub.periodic, c.periodic[i])
		} else {
			color = color*c.dims[i] + coords[i]
		}
	}
	return c.grid("comm.Sub", color, sub.dims, sub.periodic, fmt.Sprint("keep ", keep), status)
}
