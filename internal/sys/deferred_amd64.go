//go:build !race

package sys

import "sync/atomic"

// FetchAndOp and CompareAndSwap are complete on return, so a later Get must not pass their store. A
// fence in each makes FetchAndOp take 1.75 times as long, so it is put off until a Get needs it.
//
// A goroutine's deferred fence is a flag in one of these cache lines, picked by its address. Goroutines may
// share one: if another has cleared the flag, then the store that set it has left this core, and on
// x86 so have all before it.
var (
	deferred     [64][64]byte  //nolint:unused // the assembly does
	everDeferred atomic.Uint32 // not 0 once any goroutine has deferred one
)

// DeferFence is a Fence that is put off until this goroutine's next RunDeferredFence. Other cores see its stores
// in order meanwhile, so only its own loads could tell.
func DeferFence()

// RunDeferredFence is a Fence if this goroutine has deferred one.
func RunDeferredFence() {
	if everDeferred.Load() != 0 {
		runDeferredFence()
	}
}

func runDeferredFence()
