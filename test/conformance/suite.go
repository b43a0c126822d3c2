// Package conformance checks comm, window and mutex through their public calls alone.
//
// Every case runs on any number of ranks and any mix of transports and architectures. Where the
// right answer depends on the mix, the case works it out from Comm.Transport and Comm.Arch.
// "go test" runs the cases as processes and under comm.Local; the program in the folder suite runs
// them under any launcher.
package conformance

import (
	"fmt"
	"slices"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/sys/debug"
)

// A Case is one check. All ranks call Run together. After it has failed on one rank, others may be
// left waiting for that rank.
type Case struct {
	Name string
	Run  func(world *comm.Comm) error
}

// Options size the cases. They are the same on all ranks.
type Options struct {
	Short bool   // less data and fewer rounds, for emulators and slow links
	Seed  uint64 // of the random programs
}

// Cases returns the whole suite.
func Cases(o Options) []Case {
	var cases []Case
	for _, e := range slices.Concat(commCases, elementCases(), flavorCases(), windowCases, mutexCases(), lockCases, solverCases, reachCases(), lateCases()) {
		cases = append(cases, Case{e.name, func(world *comm.Comm) error {
			return catch(func() { e.run(newRig(world, o)) })
		}})
	}
	return cases
}

// An entry is a case that reports failure through the functions of check.go.
type entry struct {
	name string
	run  func(*rig)
}

// A rig is one rank's view of a running case.
type rig struct {
	Options
	c     *comm.Comm
	me, n int
}

func newRig(c *comm.Comm, o Options) *rig { return &rig{o, c, c.Rank(), c.Size()} }

// on runs body on a communicator derived from r's, and closes it.
func (r *rig) on(c *comm.Comm, body func(*rig)) {
	body(newRig(c, r.Options))
	must(c.Close())
}

// scale picks an amount of work.
func (r *rig) scale(short, full int) int {
	if r.Short {
		return short
	}
	return full
}

// large is a count of 8-byte elements that outgrows the transports' queues and pieces.
func (r *rig) large() int { return r.scale(40_003, 400_003) }

func (r *rig) next() int { return (r.me + 1) % r.n }
func (r *rig) prev() int { return (r.me + r.n - 1) % r.n }
func (r *rig) barrier()  { must(r.c.Barrier()) }

// ranks lists all ranks.
func (r *rig) ranks() []int { return fill(r.n, func(i int) int { return i }) }

// inTurn gives each rank in turn a role, with a barrier after each turn.
func (r *rig) inTurn(role string, body func(rank int)) {
	for rank := range r.n {
		label(fmt.Sprint(role, " ", rank), func() { body(rank) })
		r.barrier()
	}
}

// signal and await pass an event from one rank to another.
func (r *rig) signal(to int)  { must(comm.Send(r.c, []byte{1}, to, signalTag)) }
func (r *rig) await(from int) { got(comm.Recv(r.c, make([]byte, 1), from, signalTag)) }

const signalTag = 999

// differs reports whether two ranks differ in a bit of their architecture words.
func (r *rig) differs(a, b int, bit arch.Descriptor) bool {
	return r.c.Arch(a).Has(bit) != r.c.Arch(b).Has(bit)
}

// mixed reports whether any two ranks do.
func (r *rig) mixed(bit arch.Descriptor) bool {
	return slices.ContainsFunc(r.ranks(), func(rank int) bool { return r.differs(0, rank, bit) })
}

// sharesMemory reports whether this rank can map another's memory.
func (r *rig) sharesMemory(rank int) bool { return rank == r.me || r.c.Transport(rank) == "shm" }

// everyone returns each rank's v.
func everyone[T any](r *rig, v T) []T {
	all := make([]T, r.n)
	must(comm.Allgather(r.c, all, []T{v}))
	return all
}

// total returns the sum of each rank's v.
func (r *rig) total(v int) (sum int) {
	for _, x := range everyone(r, int64(v)) {
		sum += int(x)
	}
	return sum
}

func fill[T any](n int, value func(i int) T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = value(i)
	}
	return s
}

// mix scrambles its arguments, in the same way on every architecture.
func mix(keys ...int) uint64 {
	h := uint64(1)
	for _, k := range keys {
		h = (h + uint64(k)) * 0x9e3779b97f4a7c15
		h ^= h >> 29
	}
	return h
}

// words returns n values that depend on their index and on keys.
func words(n int, keys ...int) []uint64 {
	start := mix(keys...)
	return fill(n, func(i int) uint64 { return start + uint64(i)*0x0102030405060709 })
}

func lateCases() []entry {
	entries := []entry{
		{"revoke/blocked", revoke},
		{"revoke/in-flight", revokeInFlight},
		{"mixed/byte-order", byteOrder},
		{"mixed/word-size", wordSize},
	}
	for f := range flavorCount {
		entries = append(entries, entry{"program/" + f.String(), func(r *rig) { seededPrograms(r, f) }})
	}
	if !debug.Race { // the race detector allocates on its own account
		entries = append(entries, allocationCases()...)
	}
	return entries
}
