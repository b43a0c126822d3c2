//go:build !race

package sys

import "sync/atomic"

// A goroutine's debt is a flag in one of these cache lines, which its address picks. Goroutines may
// share one: if another has cleared the flag, then the store that set it has left this core, and on
// x86 so have all before it.
var (
	deferred     [64][64]byte  //nolint:unused // the assembly does
	everDeferred atomic.Uint32 // not 0 once any goroutine has owed
)

// DeferFence is a Fence that is put off until this goroutine's next RunDeferredFence. Other cores see its stores
// in order meanwhile, so only its own loads could tell.
func DeferFence()

// RunDeferredFence is a Fence if this goroutine owes one.
func RunDeferredFence() {
	if everDeferred.Load() != 0 {
		runDeferredFence()
	}
}

func runDeferredFence()
