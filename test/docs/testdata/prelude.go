// Package prelude has the names that a fragment of Go in the docs may use without declaring them.
package prelude

type T = int64

var (
	ctx      context.Context
	c, world *comm.Comm
	w, win   *window.Window[T]
	g, group *mutex.Group
	m, mu    *mutex.Mutex
	rw       *mutex.RWMutex
	cart     *comm.Cart
	receive  *comm.Receive
	req      *rma.Request
	reqs     []*rma.Request
	op       rma.Op
	err      error
	t        *testing.T

	run, body func(*comm.Comm) error
	repair    func(dead int) error

	v, old, result           T
	src, dst, mem, buf, data []T
	from, to, into, at       rma.Layout
	key, value               string

	rank, target, home, root, color, tag          int
	i, n, disp, index, slot, count, block, stride int
	ranks, counts, strides, blocks, disps         []int
	periodic, keep                                []bool
	parts                                         [][]T
	combine                                       func(a, b T) T
	done                                          func(T) bool
	dim                                           int
	dims, coords, slots                           []int
	sizes, subsizes, starts                       []int
)
