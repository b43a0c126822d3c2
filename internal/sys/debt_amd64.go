//go:build !race

package sys

import "sync/atomic"

// A goroutine's debt is a flag in one of these cache lines, which its address picks. Goroutines may
// share one: if another has cleared the flag, then the store that set it has left this core, and on
// x86 so have all before it.
var (
	debts    [64][64]byte  //nolint:unused // the assembly does
	indebted atomic.Uint32 // not 0 once any goroutine has owed
)

// OweFence is a Fence that is put off until this goroutine's next PayFence. Other cores see its stores
// in order meanwhile, so only its own loads could tell.
func OweFence()

// PayFence is a Fence if this goroutine owes one.
func PayFence() {
	if indebted.Load() != 0 {
		payFence()
	}
}

func payFence()
