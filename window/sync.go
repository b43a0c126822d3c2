package window

import "github.com/onesided/onesided/internal/win"

// Assert is a promise to a synchronising call, as in MPI. Several may be passed, or joined by |. A
// call ignores those that it has no use for.
type Assert uint8

// The assertions.
const (
	// NoCheck promises a lock that no conflicting lock is held or sought, so that none is taken. It
	// promises Start that the targets have already called Post.
	NoCheck Assert = 1 << iota
	// NoStore promises that this rank has not stored to its part since it last synchronised.
	NoStore
	// NoPut promises that no rank writes to this one's part before it next synchronises.
	NoPut
	// NoPrecede promises Fence that it completes no operation.
	NoPrecede
	// NoSucceed promises Fence that no operation follows: it opens no epoch.
	NoSucceed
)

func join(asserts []Assert) (all win.Assert) {
	for _, a := range asserts {
		all |= win.Assert(a)
	}
	return all
}

// Fence is collective. It ends the epoch that the last Fence opened and, unless NoSucceed is given,
// opens one on every rank. On return this rank's operations are complete locally, and those of all
// ranks on this one remotely. Lock, Start, Post and Free may follow if no operation came since.
func (w *Window[T]) Fence(a ...Assert) error { return w.core().Fence(join(a)) }

// Post exposes this rank's part to the origins, until Wait or Test ends that. It does not wait.
func (w *Window[T]) Post(origins []int, a ...Assert) error { return w.core().Post(origins, join(a)) }

// Start opens an epoch on the targets, until Complete. It does not wait, and nor does an operation that comes before
// its target's Post: that is kept, and Complete waits. Only a call that returns a value waits, and any beyond 262,144.
func (w *Window[T]) Start(targets []int, a ...Assert) error { return w.core().Start(targets, join(a)) }

// Complete ends the epoch of Start, even if it fails. Its operations are then complete locally.
func (w *Window[T]) Complete() error { return w.core().Complete() }

// Wait returns once every origin of Post has called Complete or failed, and ends the exposure. The
// origins' operations on this rank are then complete.
func (w *Window[T]) Wait() error { return w.core().Wait() }

// Test is [Window.Wait], but reports false instead of waiting.
func (w *Window[T]) Test() (bool, error) { return w.core().Test() }
