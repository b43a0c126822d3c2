package main

import (
	"context"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// The epochs in which workloads run.
const (
	none = iota
	locked
	fenced
)

// A workload's step takes its number in the batch.
type workload struct {
	name  string
	epoch int
	step  func(r *rank, i int) error
}

var workloads = []workload{
	{"Messages64", none, messages},
	{"PingPong1KiB", none, pingPong(128)},
	{"PingPong64KiB", none, pingPong(8 << 10)},
	{"PingPong8MiB", none, pingPong(elements)},
	{"Allreduce512B", none, allreduce(64)},
	{"Allreduce128KiB", none, allreduce(16 << 10)},
	{"Allreduce8MiB", none, allreduce(elements)},
	{"Allgather64KiB", none, func(r *rank, _ int) error { return comm.Allgather(r.world, r.dst, r.src[:8<<10]) }},
	{"Alltoall64KiB", none, func(r *rank, _ int) error { return comm.Alltoall(r.world, r.dst, r.src[:r.size<<13]) }},
	{"Bcast1MiB", none, func(r *rank, _ int) error { return comm.Bcast(r.world, r.dst[:128<<10], 0) }},
	{"Iallreduce8B", none, iallreduce(1)},
	{"Iallreduce512B", none, iallreduce(64)},
	{"Iallreduce128KiB", none, iallreduce(16 << 10)},
	{"StridedHalo", none, func(r *rank, _ int) error {
		_, err := comm.SendrecvLayout(r.world, r.dst[1:], r.column, r.next, 0, r.dst, r.column, r.prev, 0)
		return err
	}},
	{"RGet64", locked, requestGets},
	{"AccFace", locked, func(r *rank, _ int) error {
		return r.flush(r.win.AccumulateLayout(r.src, rma.Contiguous(r.face.Count()), r.next, 0, r.face, rma.Sum))
	}},
	{"PutFace", locked, func(r *rank, _ int) error {
		return r.flush(r.win.PutLayout(r.src, rma.Contiguous(r.face.Count()), r.next, 0, r.face))
	}},
	{"GetBlocks", locked, func(r *rank, _ int) error {
		return r.flush(r.win.GetLayout(r.dst, rma.Contiguous(r.blocks.Count()), r.next, 0, r.blocks))
	}},
	{"Put4KiB", locked, put(512)},
	{"Put256KiB", locked, put(32 << 10)},
	{"Put8MiB", locked, put(elements)},
	{"Get4KiB", locked, get(512)},
	{"Get256KiB", locked, get(32 << 10)},
	{"Get8MiB", locked, get(elements)},
	{"Acc4KiB", locked, accumulate(512)},
	{"Acc256KiB", locked, accumulate(32 << 10)},
	{"Acc8MiB", locked, accumulate(elements)},
	{"FetchAddShared", locked, fetchAdd(0)},
	{"FetchAddApart", locked, fetchAdd(32)},
	{"Updates64", locked, update},
	{"FlagPingPong", locked, flagPingPong},
	{"MakeWindow", none, func(r *rank, _ int) error {
		w, err := makeWindow(r.world, r.flavor, r.dst[:512])
		if err != nil {
			return err
		}
		return w.Free()
	}},
	{"Halo", fenced, halo},
	{"Transpose", fenced, transpose},
	{"Wavefront", none, wavefront},
}

func (r *rank) flush(err error) error {
	if err != nil {
		return err
	}
	return r.win.Flush(r.next)
}

func messages(r *rank, _ int) (err error) {
	for k := range 64 {
		receive, err := comm.Irecv(r.world, r.dst[k:k+1], r.prev, 0)
		if err != nil {
			return err
		}
		r.requests[k] = receive.Request
	}
	for k := range 64 {
		if r.requests[64+k], err = comm.Isend(r.world, r.src[k:k+1], r.next, 0); err != nil {
			return err
		}
	}
	return rma.WaitAll(context.Background(), r.requests...)
}

func requestGets(r *rank, _ int) (err error) {
	for k := range 64 {
		if r.requests[k], err = r.win.RGet(r.dst[k:k+1], r.next, 16*k); err != nil {
			return err
		}
	}
	return rma.WaitAll(context.Background(), r.requests[:64]...)
}

// pingPong runs in pairs of ranks.
func pingPong(n int) func(*rank, int) error {
	return func(r *rank, _ int) (err error) {
		if r.me%2 == 0 {
			err = comm.Send(r.world, r.src[:n], r.me^1, 0)
		}
		if err == nil {
			_, err = comm.Recv(r.world, r.dst[:n], r.me^1, 0)
		}
		if err == nil && r.me%2 == 1 {
			err = comm.Send(r.world, r.src[:n], r.me^1, 0)
		}
		return err
	}
}

func allreduce(n int) func(*rank, int) error {
	return func(r *rank, _ int) error { return comm.Allreduce(r.world, r.dst, r.src[:n], rma.Sum) }
}

func iallreduce(n int) func(*rank, int) error {
	return func(r *rank, _ int) error {
		req, err := comm.Iallreduce(r.world, r.dst, r.src[:n], rma.Sum)
		if err != nil {
			return err
		}
		return req.Wait(context.Background())
	}
}

var one = []int64{1}

// flagPingPong runs in pairs of ranks, which raise each other's counter and wait for their own.
func flagPingPong(r *rank, _ int) (err error) {
	if r.flag++; r.me%2 == 0 {
		err = r.ints.Accumulate(one, r.me^1, 0, rma.Sum)
	}
	if err == nil {
		_, err = r.ints.WaitUntil(context.Background(), 0, func(v int64) bool { return v >= r.flag })
	}
	if err == nil && r.me%2 == 1 {
		err = r.ints.Accumulate(one, r.me^1, 0, rma.Sum)
	}
	return err
}

func put(n int) func(*rank, int) error {
	return func(r *rank, _ int) error { return r.flush(r.win.Put(r.src[:n], r.next, 0)) }
}

func get(n int) func(*rank, int) error {
	return func(r *rank, _ int) error { return r.flush(r.win.Get(r.dst[:n], r.next, 0)) }
}

func accumulate(n int) func(*rank, int) error {
	return func(r *rank, _ int) error { return r.flush(r.win.Accumulate(r.src[:n], r.next, 0, rma.Sum)) }
}

// fetchAdd gives each rank a counter at rank 0, so many elements apart.
func fetchAdd(apart int) func(*rank, int) error {
	return func(r *rank, _ int) error {
		_, err := r.ints.FetchAndOp(1, 0, r.me*apart, rma.Sum)
		return err
	}
}

func update(r *rank, _ int) error {
	for range 64 {
		if err := r.win.Accumulate(r.src[:1], r.next, int(r.draw()%elements), rma.Sum); err != nil {
			return err
		}
	}
	return r.win.Flush(r.next)
}
