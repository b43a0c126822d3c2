package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/onesided/onesided/bench/internal/result"
)

// A job is one start of a benchmark program, which may measure several workloads.
type job struct {
	program string // rma, sweep, load, busy or mutex
	link    string // shm or tcp
	variant string // the kind of window, or the mutex's policy
	ranks   int
}

func (j job) String() string {
	return fmt.Sprintf("%s %s %s, ranks=%d", j.link, j.program, j.variant, j.ranks)
}

func (j job) title() string { return fmt.Sprintf("%s, %s, %d ranks", j.link, j.variant, j.ranks) }

// A probe is one workload of a job, by its benchmark name.
type probe struct {
	job
	name string
}

// A row compares one of our workloads with the same work done by peers.
type row struct {
	id           string
	target       float64 // the ratio to reach, or 0
	ours, theirs probe
	against      []string // libraries
	op           string   // of a sweep: Put or Get
	bytes        int      // of a sweep
}

// The libraries, as the plots name them.
const (
	onesided = "onesided"
	openMPI  = "Open MPI"
	mpich    = "MPICH"
	etcd     = "etcd"
)

// fairShare is the least share with which a mutex's result counts.
const fairShare = 0.8

var (
	bothMPIs = []string{openMPI, mpich}

	onWindows = []string{
		"Put8B", "Get8B", "Put64x8B", "Put1MiB", "Get1MiB", "PutColumn1024", "Acc8B", "Acc64KiB",
		"FetchAdd", "CompareSwap", "LockPutUnlock", "PutPSCW", "PutFence",
	}
	onMessages = []string{"Barrier", "Allreduce8B", "PingPong8B"}

	allocateTargets = map[string]float64{
		"Put8B": 2, "Get8B": 2, "LockPutUnlock": 2, "Put64x8B": 3, "FetchAdd": 2, "CompareSwap": 2, "Acc8B": 1.3,
		"Put1MiB": 0.95, "Get1MiB": 0.95, "Acc64KiB": 0.95, "PutColumn1024": 0.95,
		"PutFence": 1, "PutPSCW": 1, "Barrier": 1, "Allreduce8B": 1, "PingPong8B": 1,
	}
	createTargets = map[string]float64{"Put64x8B": 5}
	tcpTargets    = map[string]float64{
		"Put64x8B": 10, "LockPutUnlock": 1, "PutFence": 1, "PutPSCW": 1, "Put1MiB": 1, "Get1MiB": 1,
		"Get8B": 0.9, "FetchAdd": 0.9, "CompareSwap": 0.9,
	}
	defaultTargets = map[int]float64{1: 3, 2: 1.5, 4: 1, 16: 1}
	quantumTargets = map[int]float64{2: 4, 4: 20, 16: 100}
)

const allocMemTarget, busyTarget, tcpMutexTarget = 2, 1000, 1

// allRows returns the whole comparison, in the table's order.
func allRows() (rows []row) {
	for _, name := range slices.Concat(onWindows, onMessages) {
		rows = append(rows, windowRow("rma", "shm", "allocate", name, allocateTargets[name]))
	}
	for _, name := range onWindows {
		rows = append(rows, windowRow("rma", "shm", "allocmem", name, allocMemTarget))
	}
	for _, name := range onWindows {
		rows = append(rows, windowRow("rma", "shm", "create", name, createTargets[name]))
	}
	rows = append(rows, windowRow("busy", "shm", "create", "BusyTarget", busyTarget))
	for _, name := range onWindows {
		rows = append(rows, windowRow("rma", "tcp", "create", name, tcpTargets[name]))
	}
	rows = append(rows, windowRow("busy", "tcp", "create", "BusyTarget", busyTarget))
	for _, ranks := range []int{1, 2, 4, 16} {
		rows = append(rows, mutexRow("shm", "default", ranks, defaultTargets[ranks]))
	}
	for _, ranks := range []int{2, 4, 16} {
		rows = append(rows, mutexRow("shm", "quantum", ranks, quantumTargets[ranks]))
	}
	rows = append(rows, mutexRow("tcp", "default", 2, tcpMutexTarget), emptyQuantumRow(), etcdRow("shm", 2), etcdRow("shm", 16), etcdRow("tcp", 2))
	rows = slices.Concat(rows, loadRows("shm", "allocate", 2), loadRows("shm", "create", 2), loadRows("tcp", "create", 2), loadRows("shm", "allocate", 4), loadRows("shm", "allocate", 8))
	return slices.Concat(rows, sweepRows("shm", "allocate"), sweepRows("tcp", "create"))
}

func windowRow(program, link, flavor, name string, target float64) row {
	on := func(flavor string) probe { return probe{job{program, link, flavor, 2}, name + "/win=" + flavor} }
	r := row{id: link + "/" + flavor + "/" + name, target: target, ours: on(flavor), theirs: on(flavor), against: bothMPIs}
	if flavor == "allocmem" {
		r.theirs = on("create")
	}
	if link == "tcp" && name == "Put8B" {
		r.against = []string{openMPI} // MPICH's flush of one put takes less than a round trip
	}
	return r
}

// loadTargets are the ratios to reach on shared memory and on TCP, where they are not the usual.
var (
	usualLoadTargets = [2]float64{0.95, 0.9}
	loadTargets      = map[string][2]float64{
		"Messages64": {1.5, 3}, "RGet64": {3, 10}, "AccFace": {1.5, 1.2}, "PutFace": {1.5, 1}, "GetBlocks": {1, 1},
		"Allreduce8MiB": {1.2, 1}, "Allgather64KiB": {1, 1}, "Alltoall64KiB": {1, 1}, "Bcast1MiB": {1, 1},
		"Iallreduce8B": {1, 1}, "Iallreduce512B": {1, 1}, "Iallreduce128KiB": {1, 1}, "StridedHalo": {1, 1},
		"Put8MiB": {0.95, 0.95}, "FetchAddShared": {1, 1}, "Halo": {1.2, 1.2}, "Transpose": {1.2, 1.2}, "Wavefront": {1.2, 1.2},
	}
)

func loadRows(link, flavor string, ranks int) (rows []row) {
	names := result.Loads
	if link == "shm" && flavor == "create" { // the others are those of allocate
		names = names[result.LoadsWithoutWindow:]
	}
	for _, name := range names {
		targets := cmp.Or(loadTargets[name], usualLoadTargets)
		r := windowRow("load", link, flavor, name, targets[0])
		if link == "tcp" {
			r.target = targets[1]
		}
		if r.ours.ranks, r.theirs.ranks = ranks, ranks; ranks > runtime.NumCPU() {
			r.against = []string{openMPI} // MPICH never yields, and takes a time slice for each message
		}
		r.id = fmt.Sprintf("load/%s/%s/ranks=%d/%s", link, flavor, ranks, name)
		rows = append(rows, r)
	}
	return rows
}

func sweepRows(link, flavor string) (rows []row) {
	for _, bytes := range result.SweepSizes {
		for _, op := range []string{"Put", "Get"} {
			name := fmt.Sprintf("%s/bytes=%d", op, bytes)
			r := windowRow("sweep", link, flavor, name, 0)
			r.id, r.op, r.bytes = link+"/sweep/"+name, op, bytes
			if link == "tcp" && op == "Put" {
				r.against = []string{openMPI} // as for Put8B
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func mutexRow(link, policy string, ranks int, target float64) row {
	name := fmt.Sprint("Mutex/lock=bytes/ranks=", ranks)
	r := row{
		id: fmt.Sprintf("%s/mutex/%s/ranks=%d", link, policy, ranks), target: target, against: bothMPIs,
		ours: probe{job{"mutex", link, policy, ranks}, fmt.Sprint("Mutex/policy=default/ranks=", ranks)}, theirs: probe{job{"mutex", link, "allocate", ranks}, name},
	}
	if policy == "quantum" {
		r.ours.name = fmt.Sprint("Mutex/policy=Quantum(1ms)/ranks=", ranks)
	}
	if link == "tcp" {
		r.theirs.variant = "create" // Open MPI's allocated windows would go through shared memory
	}
	return r
}

// emptyQuantumRow has nothing inside the lock.
func emptyQuantumRow() row {
	const ranks, target = 4, 100
	r := mutexRow("tcp", "quantum", ranks, target)
	r.id, r.against = "tcp/mutex/quantum/empty/ranks=4", []string{openMPI} // MPICH never yields
	r.ours.program, r.theirs.program = "empty", "empty"
	r.ours.name += "/workload=empty"
	return r
}

func etcdRow(link string, ranks int) row {
	r := mutexRow(link, "default", ranks, 0)
	r.id, r.against = fmt.Sprintf("%s/etcd/ranks=%d", link, ranks), []string{etcd}
	r.theirs = probe{job{"mutex", "tcp", "etcd", ranks}, fmt.Sprint("Mutex/lock=etcd/ranks=", ranks)}
	return r
}
