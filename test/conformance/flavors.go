package conformance

import (
	"fmt"

	"github.com/onesided/onesided/window"
)

// A flavor is a way to make a window.
type flavor int

const (
	allocated flavor = iota
	created
	createdOnAllocMem
	shared
	dynamic
	dynamicOnAllocMem
	flavorCount
)

func (f flavor) String() string {
	return [...]string{"allocate", "create", "create-allocmem", "shared", "dynamic", "dynamic-allocmem"}[f]
}

func (f flavor) isDynamic() bool { return f == dynamic || f == dynamicOnAllocMem }

// within runs body on the largest groups of ranks that can make such a window.
func (f flavor) within(r *rig, body func(*rig, flavor)) {
	if f == shared {
		r.on(got(r.c.SplitShared()), func(host *rig) { body(host, f) })
		return
	}
	body(r, f)
}

func flavorCases() (entries []entry) {
	for _, c := range []struct {
		name string
		run  func(*rig, flavor)
	}{
		{"attributes", attributes},
		{"put-get", putAndGet},
		{"large", largeTransfers},
		{"epochs", everyEpoch},
		{"requests", windowRequests},
		{"deferred-atomics", deferredAtomics},
		{"layouts", layouts},
		{"column", column},
		{"as", viewAs},
		{"field", viewField},
		{"notify", notifications},
		{"tickets", tickets},
		{"atomicity", atomicity},
		{"ordering", accumulateOrder},
		{"locks-exclude", locksExclude},
		{"locks-fair", locksStarveNobody},
		{"busy-target", busyTarget},
		{"goroutines", windowGoroutines},
		{"proc-null", windowProcNull},
		{"bad-range", badRanges},
		{"freed", freedWindow},
	} {
		for f := range flavorCount {
			entries = append(entries, entry{fmt.Sprintf("window/%s/%v", c.name, f), func(r *rig) { f.within(r, c.run) }})
		}
	}
	return entries
}

// An exposure is a window of any flavor.
type exposure[T any] struct {
	*window.Window[T]
	mem  []T   // this rank's part
	base []int // the displacement of each rank's first element
	free func()
}

// expose makes a window over n zeroed elements of this rank.
func expose[T any](r *rig, f flavor, n int, opts ...window.Option) *exposure[T] {
	w := &exposure[T]{base: make([]int, r.n)}
	w.free = func() { must(w.Free()) }
	switch f {
	case created, dynamic:
		w.mem = make([]T, n+1)[1:] // aligned for T, and no better
	case createdOnAllocMem, dynamicOnAllocMem:
		block := got(window.AllocMem[T](r.c, n+1))
		clear(block)
		w.mem = block[1:]
		w.free = func() {
			must(w.Free())
			must(window.FreeMem(r.c, block))
		}
	}
	switch f {
	case allocated:
		w.Window = got(window.Allocate[T](r.c, n, opts...))
		w.mem = w.Local()
	case shared:
		w.Window = got(window.AllocateShared[T](r.c, n, opts...))
		w.mem = w.Local()
	case created, createdOnAllocMem:
		w.Window = got(window.Create(r.c, w.mem, opts...))
	default:
		w.Window = got(window.CreateDynamic[T](r.c, opts...))
		base := 0
		if n > 0 {
			base = got(w.Attach(w.mem))
		}
		for rank, b := range everyone(r, int64(base)) {
			w.base[rank] = int(b)
		}
	}
	return w
}

// at returns the displacement of a rank's element i.
func (w *exposure[T]) at(rank, i int) int { return w.base[rank] + i }

// An epoch is a way for all ranks to reach all ranks.
type epoch int

const (
	fence epoch = iota
	assertedFence
	pscw
	pscwTested
	pscwNoCheck
	lock
	lockShared
	lockAll
	lockAllNoCheck
	epochCount
)

func (e epoch) String() string {
	return [...]string{"fence", "fence with assertions", "PSCW", "PSCW with Test", "PSCW with NoCheck",
		"Lock", "LockShared", "LockAll", "LockAll with NoCheck"}[e]
}

func (e epoch) passive() bool { return e >= lock }

// visit calls access for each target, inside epochs of kind e. It is collective. All local stores
// before it are visible to the accesses, and all accesses to local loads after it.
func (w *exposure[T]) visit(r *rig, e epoch, access func(target int)) {
	each := func(open, end func(target int) error) {
		for step := range r.n {
			target := (r.me + 1 + step) % r.n
			must(open(target))
			access(target)
			must(end(target))
		}
	}
	nothing := func(int) error { return nil }
	if e.passive() {
		r.barrier()
	}
	switch e {
	case fence:
		must(w.Fence())
		each(nothing, nothing)
		must(w.Fence())
	case assertedFence:
		must(w.Fence(window.NoPrecede))
		each(nothing, nothing)
		must(w.Fence(window.NoStore, window.NoPut|window.NoSucceed))
	case pscw, pscwTested, pscwNoCheck:
		var asserts []window.Assert
		if e == pscwNoCheck {
			asserts = append(asserts, window.NoCheck)
		}
		must(w.Post(r.ranks(), asserts...))
		if e == pscwNoCheck {
			r.barrier()
		}
		must(w.Start(r.ranks(), asserts...))
		each(nothing, nothing)
		must(w.Complete())
		if e == pscwTested {
			until(func() bool { return got(w.Test()) })
		} else {
			must(w.Wait())
		}
	case lock:
		each(func(target int) error { return w.Lock(target) }, w.Unlock)
	case lockShared:
		each(func(target int) error { return w.LockShared(target) }, w.Unlock)
	case lockAll:
		must(w.LockAll())
		each(nothing, nothing)
		must(w.UnlockAll())
	case lockAllNoCheck:
		must(w.LockAll(window.NoCheck))
		each(nothing, nothing)
		must(w.UnlockAll())
	}
	if e.passive() {
		r.barrier()
	}
}
