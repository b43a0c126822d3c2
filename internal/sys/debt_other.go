//go:build !amd64 || race

package sys

// OweFence is a Fence that may be put off until this goroutine's next PayFence. Here it is not.
func OweFence() { Fence() }

// PayFence is a Fence if this goroutine owes one.
func PayFence() {}
