//go:build linux

package comm_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// piece is the elements of 8 bytes that a reduction works on at a time.
const piece = 64 << 10

func TestLongReductionsInEveryOverlap(t *testing.T) {
	// Composing maps x -> a*x + b is associative, and does not commute.
	compose := func(f, g [2]uint32) [2]uint32 { return [2]uint32{f[0] * g[0], f[1]*g[0] + g[1]} }
	of := func(rank, i int) [2]uint32 { return [2]uint32{uint32(2*(rank+i) + 3), uint32(rank * i)} }
	for _, size := range []int{1, 2, 3, 6} {
		local(t, size, func(c *comm.Comm) {
			for _, n := range []int{piece / 4, piece + 1, 2 * piece} {
				composed, sums := make([][2]uint32, n), make([]int64, n)
				for i := range n {
					composed[i], sums[i] = [2]uint32{1, 0}, int64(i*size*(size+1)/2)
					for rank := range size {
						composed[i] = compose(composed[i], of(rank, i))
					}
				}
				for _, shift := range []int{0, 3, -3, n} {
					maps, numbers := make([][2]uint32, 2*n+3), make([]int64, 2*n+3)
					fill := func() {
						for i := range n {
							maps[3+i], numbers[3+i] = of(c.Rank(), i), int64(i*(c.Rank()+1))
						}
					}
					fill()
					check(comm.AllreduceFunc(c, maps[3+shift:], maps[3:3+n], compose))
					check(comm.Allreduce(c, numbers[3+shift:], numbers[3:3+n], rma.Sum))
					right := slices.Equal(maps[3+shift:][:n], composed) && slices.Equal(numbers[3+shift:][:n], sums)
					fill()
					check(comm.Reduce(c, numbers[3+shift:], numbers[3:3+n], rma.Sum, size-1))
					if !right || c.Rank() == size-1 && !slices.Equal(numbers[3+shift:][:n], sums) {
						t.Errorf("%d ranks, %d elements, dst at %+d: a wrong result", size, n, shift)
					}
				}
			}
		})
	}
}

func TestLongReductionsThatDifferByWholePieces(t *testing.T) {
	onEach(t, 5, func(t *testing.T, c *comm.Comm) {
		for odd := range c.Size() {
			for _, pieces := range []int{1, 3} {
				v := make([]int64, 2*piece+5)
				if c.Rank() == odd {
					v = make([]int64, pieces*piece+5)
				}
				is(t, comm.Allreduce(c, v, v, rma.Sum), rma.ErrMismatch)
				if err := comm.Reduce(c, v, v, rma.Sum, 0); c.Rank() == 0 {
					is(t, err, rma.ErrMismatch)
				}
				check(c.Barrier())
			}
		}
	})
}

func TestAFailedReductionKeepsItsInput(t *testing.T) {
	local(t, 2, func(c *comm.Comm) {
		v, calls := slices.Repeat([]int64{1}, 3*piece), 0
		is(t, comm.AllreduceFunc(c, v, v, func(a, b int64) int64 {
			if calls++; calls == piece/2+1 { // in the second piece
				c.Revoke()
			}
			return a + b
		}), rma.ErrRevoked)
		equal(t, slices.Max(v), 1)
	})
}

func TestReducingInPlaceTakesLittleMemory(t *testing.T) {
	const n = 80 * piece
	data := [][]int64{make([]int64, n), make([]int64, n)}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	local(t, 2, func(c *comm.Comm) {
		v := data[c.Rank()]
		v[0], v[n-2] = 1, 2
		check(errors.Join(comm.Allreduce(c, v[1:], v[:n-1], rma.Sum), comm.Reduce(c, v, v, rma.Sum, 0)))
		equal(t, [2]int64{v[1], v[n-1]}, [2]int64{4 >> c.Rank(), 8 >> c.Rank()})
	})
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8*n/2 {
		t.Errorf("reducing %d bytes took %d more", 8*n, after.TotalAlloc-before.TotalAlloc)
	}
}

func TestSendsThatShareAPacketNeedNoFurtherCall(t *testing.T) {
	const count = 1000
	received := make(chan struct{})
	local(t, 2, func(c *comm.Comm) {
		if c.Rank() == 0 {
			for i := range count {
				must(comm.Isend(c, []int{i}, 1, 0))
			}
			<-received
			return
		}
		defer close(received)
		for i := range count {
			got := []int{-1}
			must(comm.Recv(c, got, 0, 0))
			equal(t, got[0], i)
		}
	}, comm.WithTransport("tcp"))
}

func TestBurstsKeepTheirOrderAmongOtherSendsAndPrecedeClose(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{1, 1, 1, 1, 0, 3, 1024, 1025}), 0, 200).Draw(t, "sizes")
		blocking, posted := rapid.IntRange(1, 50).Draw(t, "one in so many blocks"), rapid.IntRange(0, len(sizes)).Draw(t, "posted")
		data := func(i int) []byte { return slices.Repeat([]byte{byte(i)}, sizes[i]) }
		if err := comm.Local(2, func(world *comm.Comm) error {
			c, bufs, receives := must(world.Dup()), make([][]byte, len(sizes)), make([]*comm.Receive, len(sizes))
			post := func(i int) {
				bufs[i] = make([]byte, sizes[i]+i%2)
				receives[i] = must(comm.Irecv(c, bufs[i], 0, comm.AnyTag))
			}
			for i := 0; i < posted && c.Rank() == 1; i++ {
				post(i)
			}
			check(c.Barrier())
			for i := range sizes {
				switch {
				case c.Rank() == 1:
					if i >= posted {
						post(i)
					}
					check(receives[i].Wait(context.Background()))
					if got := receives[i].Status(); got != (comm.Status{Tag: i, Count: sizes[i]}) || !slices.Equal(bufs[i][:sizes[i]], data(i)) {
						return fmt.Errorf("message %d came as %+v", i, got)
					}
				case i%blocking == blocking-1:
					check(comm.Send(c, data(i), 1, i))
				default:
					must(comm.Isend(c, data(i), 1, i))
				}
			}
			return c.Close()
		}, comm.WithTransport(transports.Draw(t, "transport"))); err != nil {
			t.Fatal(err)
		}
	})
}
