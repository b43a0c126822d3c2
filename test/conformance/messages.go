package conformance

import (
	"context"
	"errors"
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// lengths returns counts of 8-byte elements on both sides of the sizes where protocols tend to change.
func (r *rig) lengths() []int { return []int{0, 1, 7, 33, 511, 513, 2049, 8193, r.large()} }

func messageSizes(r *rig) {
	for _, n := range r.lengths() {
		for step := range r.n {
			to, from := (r.me+step)%r.n, (r.me+r.n-step)%r.n
			src, dst := words(n, r.me, to), make([]uint64, n+1)
			status := got(comm.Sendrecv(r.c, src, to, step, dst, from, step))
			equal(status, comm.Status{Source: from, Tag: step, Count: n}, "the status")
			same(dst, append(words(n, from, r.me), 0), "the message")
			same(src, words(n, r.me, to), "the source")
		}
	}
}

// messageOrder checks that a short message does not overtake a long one, and that tags select.
func messageOrder(r *rig) {
	lengths := []int{r.large(), 1, 9000, 0, 600, 2}
	sent := spawn(func() {
		var reqs []*rma.Request
		for i, n := range lengths {
			reqs = append(reqs, got(comm.Isend(r.c, words(n, i), r.next(), 1)))
		}
		last := words(3, 99)
		must(comm.Send(r.c, last, r.next(), 2))
		clear(last) // Send has given the buffer back
		must(rma.WaitAll(forever, reqs...))
	})
	buf := make([]uint64, r.large())
	same(buf[:got(comm.Recv(r.c, buf, r.prev(), 2)).Count], words(3, 99), "the message picked by tag")
	for i, n := range lengths {
		same(buf[:got(comm.Recv(r.c, buf, r.prev(), comm.AnyTag)).Count], words(n, i), "the next message")
	}
	sent()
}

func wildcards(r *rig) {
	r.inTurn("receiver", func(root int) {
		req := got(comm.Isend(r.c, words(r.me, r.me), root, 100+r.me))
		if r.me == root {
			var sources []int
			for range r.n {
				buf := make([]uint64, r.n)
				s := got(comm.Recv(r.c, buf, comm.AnySource, comm.AnyTag))
				equal(s.Tag, 100+s.Source, "the tag")
				same(buf[:s.Count], words(s.Source, s.Source), "the message")
				sources = append(sources, s.Source)
			}
			same(slices.Sorted(slices.Values(sources)), r.ranks(), "the sources")
		}
		must(req.Wait(forever))
	})
}

func messageRequests(r *rig) {
	bufs := fill(r.n, func(int) []uint64 { return make([]uint64, 5000) })
	receives := fill(r.n, func(from int) *comm.Receive { return got(comm.Irecv(r.c, bufs[from], from, 0)) })
	reqs := fill(r.n, func(from int) *rma.Request { return receives[from].Request })
	expect(!got(reqs[0].Test()), "a receive is pending before its send")
	expect(errors.Is(reqs[0].Wait(cancelled()), context.Canceled), "Wait heeds its context")
	expect(errors.Is(errOf(rma.WaitAny(cancelled(), reqs...)), context.Canceled), "WaitAny heeds its context")
	r.barrier()

	sends := fill(r.n, func(to int) *rma.Request { return got(comm.Isend(r.c, words(5000, r.me, to), to, 0)) })
	<-reqs[r.prev()].Done()
	expect(got(reqs[r.prev()].Test()), "Test agrees with Done")
	for range r.n {
		from := got(rma.WaitAny(forever, reqs...))
		equal(receives[from].Status(), comm.Status{Source: from, Count: 5000}, "the status")
		same(bufs[from], words(5000, from, r.me), "the message")
		reqs[from] = nil
	}
	equal(got(rma.WaitAny(forever, reqs...)), -1, "WaitAny of nils")
	must(rma.WaitAll(forever, sends...))
}

func probes(r *rig) {
	for _, n := range []int{0, 3, r.large()} {
		_, found, err := comm.Iprobe[uint64](r.c, comm.AnySource, comm.AnyTag)
		expect(err == nil && !found, "Iprobe finds nothing before the send")
		r.barrier()
		req := got(comm.Isend(r.c, words(n), r.next(), 5))
		want := comm.Status{Source: r.prev(), Tag: 5, Count: n}
		equal(got(comm.Probe[uint64](r.c, comm.AnySource, comm.AnyTag)), want, "Probe's status")
		status, found, err := comm.Iprobe[uint64](r.c, r.prev(), 5)
		expect(err == nil && found && status == want, "Iprobe finds what Probe found")
		buf := make([]uint64, n)
		equal(got(comm.Recv(r.c, buf, r.prev(), 5)), want, "Recv's status")
		same(buf, words(n), "the message")
		must(req.Wait(forever))
	}
}

func cancelReceive(r *rig) {
	unwanted, wanted := []int32{0}, []int32{0}
	first := got(comm.Irecv(r.c, unwanted, r.prev(), 0))
	expect(first.Cancel(), "an unmatched receive can be cancelled")
	<-first.Done()
	second := got(comm.Irecv(r.c, wanted, r.prev(), 0))
	r.barrier()
	must(comm.Send(r.c, []int32{7}, r.next(), 0))
	must(second.Wait(forever))
	expect(!second.Cancel(), "a finished receive cannot be cancelled")
	equal([2]int32{unwanted[0], wanted[0]}, [2]int32{0, 7}, "what the two buffers hold")
}

func truncated(r *rig) {
	for _, n := range []int{2, 3000, r.large()} {
		req := got(comm.Isend(r.c, words(n), r.next(), 0))
		buf := make([]uint64, n)
		equal(refused(errOf(comm.Recv(r.c, buf[:n-1], r.prev(), 0)), rma.ErrTruncated).Rank, r.prev(), "the error's rank")
		equal(buf[n-1], 0, "the element after the buffer")
		must(req.Wait(forever))
		got(comm.Sendrecv(r.c, words(1, 1), r.next(), 0, buf, r.prev(), 0))
		same(buf[:1], words(1, 1), "the next message")
	}
}

func wrongMessageType(r *rig) {
	req := got(comm.Isend(r.c, []float64{1}, r.next(), 0))
	buf := []int64{0}
	calls{"Recv": errOf(comm.Recv(r.c, buf, r.prev(), 0))}.refused(rma.ErrMismatch, rma.ErrType)
	equal(buf[0], 0, "the buffer")
	must(req.Wait(forever))
}

func messageProcNull(r *rig) {
	buf, nothing := []int32{7}, comm.Status{Source: comm.ProcNull, Tag: comm.AnyTag}
	must(comm.Send(r.c, buf, comm.ProcNull, 0))
	finish(comm.Isend(r.c, buf, comm.ProcNull, 0))
	equal(got(comm.Recv(r.c, buf, comm.ProcNull, 0)), nothing, "Recv's status")
	equal(got(comm.Probe[int32](r.c, comm.ProcNull, 0)), nothing, "Probe's status")
	receive := got(comm.Irecv(r.c, buf, comm.ProcNull, 0))
	must(receive.Wait(forever))
	equal(receive.Status(), nothing, "Irecv's status")

	line := slices.Concat([]int{comm.ProcNull}, r.ranks(), []int{comm.ProcNull})
	got(comm.Sendrecv(r.c, []int32{int32(r.me + 8)}, line[r.me+2], 0, buf, line[r.me], 0))
	equal(int(buf[0]), r.me+7, "the value shifted along an open line")
}

// flood has neighbours send each other more than any queue holds, in both directions at once.
func flood(r *rig) {
	count := r.scale(500, 5000)
	peers := []int{r.next(), r.prev()}
	parallel(4, func(role int) {
		tag, buf := role%2, make([]uint64, 100)
		for i := range count {
			if role < 2 {
				must(comm.Send(r.c, words(i%100, i), peers[tag], tag))
			} else {
				same(buf[:got(comm.Recv(r.c, buf, peers[1-tag], tag)).Count], words(i%100, i), "the message")
			}
		}
	})
}

func messageGoroutines(r *rig) {
	parallel(8, func(tag int) {
		buf := make([]uint64, 1<<(2*tag))
		for i := range r.scale(3, 20) {
			got(comm.Sendrecv(r.c, words(len(buf), tag, i), r.next(), tag, buf, r.prev(), tag))
			same(buf, words(len(buf), tag, i), "the message")
		}
	})
}
