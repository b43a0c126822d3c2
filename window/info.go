package window

import "github.com/onesided/onesided/internal/win"

// Option configures a window.
type Option func(*win.Config)

func configure(flavor Flavor, opts []Option) *win.Config {
	cfg := win.NewConfig(win.Flavor(flavor))
	for _, opt := range opts {
		if opt != nil {
			opt(cfg)
		}
	}
	return cfg
}

// Slots sets the number of notification slots of each rank: 16 unless set, and at most 65,536. All
// ranks must give the same.
func Slots(n int) Option { return func(c *win.Config) { c.Slots = n } }

// Info sets one of MPI's info keys, which docs/porting.md lists. As in MPI, an unknown key is
// ignored. A value that the key does not take is rma.ErrArg.
func Info(key, value string) Option { return func(c *win.Config) { c.SetInfo(key, value) } }

// NoLocks is the info key no_locks: this rank's calls of Lock, LockShared and LockAll are rma.ErrEpoch.
func NoLocks() Option { return Info("no_locks", "true") }

// SameSize is the info key same_size: parts that differ in length are rma.ErrMismatch.
func SameSize() Option { return Info("same_size", "true") }

// SharedNoncontig is the info key alloc_shared_noncontig: each part of [AllocateShared] begins a page.
func SharedNoncontig() Option { return Info("alloc_shared_noncontig", "true") }

// Info returns the value of every info key that windows know; nil for a nil window.
func (w *Window[T]) Info() map[string]string { return w.core().Info() }

// SetInfo changes an info key on this rank. Those that only a constructor heeds keep their values.
// Setting no_locks inside an epoch is rma.ErrEpoch.
func (w *Window[T]) SetInfo(key, value string) error { return w.core().SetInfo(key, value) }
