package mutex

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/onesided/onesided/internal/group"
)

// LockAll locks several mutexes, which may come in any order, from any groups, and more than once. All ranks take
// them in one order, so calls of LockAll never deadlock with each other.
//
// After an error none is held, and unlock is nil. If the error is [ErrOwnerDied], call [Mutex.Recover] on each, which passes over those
// that need no repair. unlock unlocks them all; a second call is [ErrNotHeld].
func LockAll(ctx context.Context, ms ...*Mutex) (unlock func() error, err error) {
	const op = "mutex.LockAll"
	if slices.ContainsFunc(ms, func(m *Mutex) bool { return m == nil || m.home == nil }) {
		return nil, group.Named(op, -1, errNil)
	}
	if err := checkContext(ctx); err != nil {
		return nil, group.Named(op, -1, err)
	}
	ms = slices.Clone(ms)
	slices.SortFunc(ms, compare)
	ms = slices.CompactFunc(ms, func(a, b *Mutex) bool { return compare(a, b) == 0 })
	for i, m := range ms {
		if err := m.Lock(ctx); err != nil {
			for _, m := range ms[:i] {
				_ = m.UnlockContext(ctx) // err says more
			}
			return nil, group.Named(op, -1, err)
		}
	}
	var done atomic.Bool
	return func() (first error) {
		if done.Swap(true) {
			return group.Named(op, -1, ErrNotHeld)
		}
		for _, m := range slices.Backward(ms) {
			first = cmp.Or(first, m.Unlock())
		}
		return first
	}, nil
}

// compare orders mutexes alike on all ranks. One that is refused comes first.
func compare(a, b *Mutex) int {
	if a.home.rank < 0 || b.home.rank < 0 {
		return cmp.Compare(min(a.home.rank, 0), min(b.home.rank, 0))
	}
	order := cmp.Or(group.Order(a.home.set.g, b.home.set.g), cmp.Compare(a.home.shard, b.home.shard), cmp.Compare(a.cell.Index(), b.cell.Index()))
	if order == 0 && a.home.set.locks.Keyed {
		return bytes.Compare(a.cell.Key(), b.cell.Key())
	}
	return order
}
