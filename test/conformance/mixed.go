package conformance

import (
	"math"
	"slices"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// byteOrder checks that values arrive right, and lie in memory in their owner's order.
func byteOrder(r *rig) {
	const value = 0x0102030405060708
	for _, f := range []flavor{allocated, created} {
		w := expose[uint64](r, f, 4*r.n)
		src := []uint64{value, value}
		w.visit(r, lockAll, func(target int) {
			disp := 4 * r.me
			must(w.Put(src[:1], target, disp))
			must(w.Accumulate(src[1:], target, disp+1, rma.Sum))
			got(w.FetchAndOp(value-0xff, target, disp+2, rma.Sum))
			equal(got(w.FetchAndOp(0xff, target, disp+2, rma.Sum)), value-0xff, "FetchAndOp's result")
			got(w.CompareAndSwap(0, 1, target, disp+3))
			equal(got(w.CompareAndSwap(1<<56, 2, target, disp+3)), 1, "the result of a swap that expects 1 reversed")
			equal(got(w.CompareAndSwap(1, value, target, disp+3)), 1, "CompareAndSwap's result")
		})
		same(src, []uint64{value, value}, "the source")
		same(w.mem, slices.Repeat([]uint64{value}, 4*r.n), "the local memory")
		w.free()
	}
}

// wordSize checks that a type whose layout depends on the word size works among ranks that are
// alike, and is refused on all ranks otherwise.
func wordSize(r *rig) {
	type record struct {
		Tag   int32
		Total int64
	}
	if r.mixed(arch.Long64) {
		mentions(refused(errOf(window.Allocate[int](r.c, 1)), rma.ErrMismatch), "int32", "int64")
		mentions(refused(errOf(window.Allocate[uint](r.c, 1)), rma.ErrMismatch), "uint32", "uint64")
		mentions(refused(errOf(window.Allocate[record](r.c, 1)), rma.ErrMismatch), "Total", "@4", "@8")
		mentions(refused(errOf(window.Allocate[rma.Loc[float64]](r.c, 1)), rma.ErrMismatch), "Index", "12 bytes", "16 bytes")
	}
	for peer := range r.n {
		src, dst := []int{math.MaxInt - r.me}, []int{0}
		_, err := comm.Sendrecv(r.c, src, peer, 0, dst, peer, 0)
		if r.differs(r.me, peer, arch.Long64) {
			calls{"a message of int": err}.refused(rma.ErrMismatch)
			equal(dst[0], 0, "the buffer")
		} else {
			must(err)
			equal(dst[0], math.MaxInt-peer, "the message")
		}
	}
	r.on(got(r.c.Split(r.c.Arch(r.me).LongBits(), 0)), func(alike *rig) {
		w := expose[record](alike, allocated, alike.n)
		w.visit(alike, fence, func(target int) { must(w.PutValue(record{258, 1 << 40}, target, alike.me)) })
		same(w.mem, slices.Repeat([]record{{258, 1 << 40}}, alike.n), "the local memory")
		w.free()
	})
}
