package conformance

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

var commCases = []entry{
	{"comm/identity", identity},
	{"comm/dup", dup},
	{"comm/self", self},
	{"comm/split", split},
	{"comm/split-shared", splitShared},
	{"comm/barrier", barrierHolds},
	{"comm/agree-shrink", agreeAndShrink},
	{"comm/bad-input", badCommInput},
	{"comm/closed", closedComm},

	{"messages/sizes", messageSizes},
	{"messages/order", messageOrder},
	{"messages/wildcards", wildcards},
	{"messages/requests", messageRequests},
	{"messages/probe", probes},
	{"messages/cancel", cancelReceive},
	{"messages/truncated", truncated},
	{"messages/wrong-type", wrongMessageType},
	{"messages/proc-null", messageProcNull},
	{"messages/flood", flood},
	{"messages/goroutines", messageGoroutines},

	{"collectives/rooted", rootedCollectives},
	{"collectives/all", allCollectives},
	{"collectives/ragged", raggedCollectives},
	{"collectives/rank-order", rankOrder},
	{"collectives/same-bits", sameBits},
}

func identity(r *rig) {
	same(everyone(r, int32(r.me)), fill(r.n, func(i int) int32 { return int32(i) }), "the ranks")
	same(fill(r.n, r.c.Arch), everyone(r, r.c.Arch(r.me)), "the architecture words")
	equal(r.c.Arch(r.me)&^arch.BigEndian, arch.Local()&^arch.BigEndian, "this rank's word, byte order aside")

	forced := strings.ToLower(strings.TrimSpace(os.Getenv("RMA_TRANSPORT")))
	theirs := got(comm.Alltoallv(r.c, fill(r.n, func(rank int) []byte { return []byte(r.c.Transport(rank)) })))
	for rank := range r.n {
		name := r.c.Transport(rank)
		expect(slices.Contains([]string{"shm", "tcp", "ib"}, name), name+" is a transport")
		equal(string(theirs[rank]), name, "the transport, as the peer names it")
		if forced != "" && rank != r.me {
			equal(name, forced, "the transport")
		}
	}
}

func dup(r *rig) {
	r.on(got(r.c.Dup()), func(d *rig) {
		equal([2]int{d.me, d.n}, [2]int{r.me, r.n}, "rank and size")
		first := got(comm.Isend(r.c, []int32{1}, r.next(), 0))
		buf := []int32{0}
		got(comm.Sendrecv(d.c, []int32{2}, r.next(), 0, buf, comm.AnySource, comm.AnyTag))
		equal(buf[0], 2, "the duplicate's message")
		got(comm.Recv(r.c, buf, r.prev(), 0))
		equal(buf[0], 1, "the parent's message")
		must(first.Wait(forever))
	})
}

func self(r *rig) {
	alone := newRig(r.c.Self(), r.Options)
	equal([2]int{alone.me, alone.n}, [2]int{0, 1}, "rank and size")
	rank, ok := alone.c.Translate(0, r.c)
	expect(ok && rank == r.me, "rank 0 of Self is this rank")
	putAndGet(alone, allocated)
}

func split(r *rig) {
	r.on(got(r.c.Split(r.me%2, -r.me)), func(half *rig) {
		members := slices.DeleteFunc(r.ranks(), func(rank int) bool { return rank%2 != r.me%2 })
		slices.Reverse(members)
		same(everyone(half, int32(r.me)), fill(len(members), func(i int) int32 { return int32(members[i]) }), "the members")
		for rank := range r.n {
			inner, ok := r.c.Translate(rank, half.c)
			equal(ok, slices.Contains(members, rank), "whether the rank translates")
			if ok {
				equal(members[inner], rank, "the translated rank")
				equal(half.c.Arch(inner), r.c.Arch(rank), "its architecture")
				equal(half.c.Transport(inner), r.c.Transport(rank), "its transport")
			}
		}
		// The two halves work at once, with ranks that are not the world's.
		wildcards(half)
		putAndGet(half, created)
		notifications(half, allocated)
		exclusion(half, plain)
	})

	rest := got(r.c.Split(min(r.me-1, 0), 0))
	equal(rest == nil, r.me == 0, "whether a negative color gave nil")
	if rest != nil {
		r.on(rest, func(s *rig) { equal(s.me, r.me-1, "the rank among equal keys") })
	}
}

func splitShared(r *rig) {
	r.on(got(r.c.SplitShared()), func(host *rig) {
		for rank := range r.n {
			_, ok := r.c.Translate(rank, host.c)
			equal(ok, r.sharesMemory(rank), fmt.Sprint("whether rank ", rank, " is a member"))
		}
		expect(slices.IsSorted(everyone(host, int32(r.me))), "members keep their order")
	})
}

func barrierHolds(r *rig) {
	w := expose[int32](r, allocated, 1)
	must(w.LockAll())
	for round := range r.scale(10, 100) {
		got(w.FetchAndOp(1, 0, 0, rma.Sum))
		r.barrier()
		expect(int(got(w.FetchAndOp(0, 0, 0, rma.NoOp))) >= (round+1)*r.n, "all ranks came before one left")
	}
	must(w.UnlockAll())
	w.free()
}

func agreeAndShrink(r *rig) {
	equal(len(r.c.Failed()), 0, "the number of failed ranks")
	r.c.AckFailed()
	expect(got(r.c.Agree(true)), "all agree")
	r.inTurn("dissenter", func(rank int) { expect(!got(r.c.Agree(r.me != rank)), "one dissent is heard") })
	r.on(got(r.c.Shrink()), func(s *rig) {
		equal([2]int{s.me, s.n}, [2]int{r.me, r.n}, "rank and size")
		equal(s.total(1), r.n, "the head count")
	})
}

// peerCalls makes each call that names a peer or a root.
func peerCalls(c *comm.Comm, peer, size int) calls {
	one, all := []int32{1}, make([]int32, size)
	_, _, iprobe := comm.Iprobe[int32](c, peer, 0)
	return calls{
		"Send":     comm.Send(c, one, peer, 0),
		"Recv":     errOf(comm.Recv(c, one, peer, 0)),
		"Isend":    errOf(comm.Isend(c, one, peer, 0)),
		"Irecv":    errOf(comm.Irecv(c, one, peer, 0)),
		"Sendrecv": errOf(comm.Sendrecv(c, one, peer, 0, all, peer, 0)),
		"Probe":    errOf(comm.Probe[int32](c, peer, 0)),
		"Iprobe":   iprobe,
		"Bcast":    comm.Bcast(c, one, peer),
		"Reduce":   comm.Reduce(c, one, one, rma.Sum, peer),
		"Gather":   comm.Gather(c, all, one, peer),
		"Scatter":  comm.Scatter(c, one, all, peer),
		"Gatherv":  errOf(comm.Gatherv(c, one, peer)),
		"Scatterv": errOf(comm.Scatterv(c, make([][]int32, size), peer)),
	}
}

// commCalls makes each call that needs a working communicator.
func commCalls(c *comm.Comm, size int) calls {
	one, all := []int32{1}, make([]int32, size)
	made := peerCalls(c, 0, size)
	maps.Copy(made, calls{
		"Barrier":        c.Barrier(),
		"Dup":            errOf(c.Dup()),
		"Split":          errOf(c.Split(0, 0)),
		"SplitShared":    errOf(c.SplitShared()),
		"Allreduce":      comm.Allreduce(c, one, one, rma.Sum),
		"AllreduceFunc":  comm.AllreduceFunc(c, one, one, func(a, _ int32) int32 { return a }),
		"Scan":           comm.Scan(c, one, one, rma.Sum),
		"Exscan":         comm.Exscan(c, one, one, rma.Sum),
		"Allgather":      comm.Allgather(c, all, one),
		"Alltoall":       comm.Alltoall(c, all, make([]int32, size)),
		"Allgatherv":     errOf(comm.Allgatherv(c, one)),
		"Alltoallv":      errOf(comm.Alltoallv(c, make([][]int32, size))),
		"Allocate":       errOf(window.Allocate[int32](c, 1)),
		"AllocateShared": errOf(window.AllocateShared[int32](c, 1)),
		"Create":         errOf(window.Create(c, one)),
		"CreateDynamic":  errOf(window.CreateDynamic[int32](c)),
		"mutex.Create":   errOf(mutex.Create(c, 1)),
		"mutex.CreateRW": errOf(mutex.CreateRW(c, 1)),
	})
	return made
}

func badCommInput(r *rig) {
	for _, rank := range []int{-1, r.n, math.MaxInt} {
		peerCalls(r.c, rank, r.n).refused(rma.ErrRank)
		_, ok := r.c.Translate(rank, r.c)
		expect(!ok, "a bad rank does not translate")
	}
	commCalls(nil, r.n).refused(rma.ErrArg)

	one, two := []int32{1}, []int32{1, 2}
	calls{"Send to AnySource": comm.Send(r.c, one, comm.AnySource, 0)}.refused(rma.ErrRank)
	calls{
		"negative tag":     comm.Send(r.c, one, r.next(), -1),
		"Send with AnyTag": comm.Send(r.c, one, r.next(), comm.AnyTag),
		"Recv, bad tag":    errOf(comm.Recv(r.c, one, r.prev(), -1)),
		"op 0":             comm.Allreduce(r.c, one, one, 0),
		"op 200":           comm.Scan(r.c, one, one, 200),
		"Replace":          comm.Allreduce(r.c, one, one, rma.Replace),
		"NoOp":             comm.Reduce(r.c, one, one, rma.NoOp, 0),
		"nil function":     comm.AllreduceFunc(r.c, one, one, nil),
	}.refused(rma.ErrArg)
	calls{
		"Send":  comm.Send(r.c, []string{"a"}, r.next(), 0),
		"Recv":  errOf(comm.Recv(r.c, []*int32{nil}, r.prev(), 0)),
		"Bcast": comm.Bcast(r.c, []struct{ S []byte }{{}}, 0),
	}.refused(rma.ErrType)
	calls{
		"Allreduce": comm.Allreduce(r.c, one, two, rma.Sum),
		"Allgather": comm.Allgather(r.c, make([]int32, 2*r.n-1), two),
		"Alltoall":  comm.Alltoall(r.c, make([]int32, r.n), make([]int32, 2*r.n)),
		"Alltoallv": errOf(comm.Alltoallv(r.c, make([][]int32, r.n+1))),
	}.refused(rma.ErrRange, rma.ErrArg)

	equal(r.total(1), r.n, "a sum after all that")
	_, pending, err := comm.Iprobe[int32](r.c, comm.AnySource, comm.AnyTag)
	expect(err == nil && !pending, "no refused call sent a message")
}

func closedComm(r *rig) {
	c := got(r.c.Dup())
	must(c.Close())
	commCalls(c, r.n).refused(rma.ErrClosed)
	calls{"Agree": errOf(c.Agree(true)), "Shrink": errOf(c.Shrink())}.refused(rma.ErrClosed)
}
