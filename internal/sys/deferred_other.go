//go:build !amd64 || race

package sys

// DeferFence is a Fence that may be put off until this goroutine's next RunDeferredFence. Here it is not.
func DeferFence() { Fence() }

// RunDeferredFence is a Fence if this goroutine has deferred one.
func RunDeferredFence() {}
