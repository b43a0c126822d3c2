package lock

import (
	"slices"
	"sync"
	"testing"
)

func TestCombiningLockQueuesStepsUntilUnlock(t *testing.T) {
	var (
		d     CombiningLock[int]
		steps []int
	)
	d.Step = func(waiter int) {
		if waiter == 1 {
			d.Schedule(3)
		}
		steps = append(steps, waiter)
	}
	d.Lock()
	d.Schedule(1)
	d.Schedule(2)
	steps = append(steps, 0)
	d.Unlock()
	d.Schedule(4)
	if want := []int{0, 1, 2, 3, 4}; !slices.Equal(steps, want) {
		t.Errorf("got %v, want %v", steps, want)
	}
}

func TestCombiningLockLosesNoStep(t *testing.T) {
	const goroutines, each = 4, 5000
	var (
		all   sync.WaitGroup
		steps int
	)
	d := CombiningLock[int]{Step: func(int) { steps++ }}
	for range goroutines {
		all.Go(func() {
			for i := range each {
				d.Schedule(i)
			}
		})
	}
	if all.Wait(); steps != goroutines*each {
		t.Errorf("%d steps for %d nudges", steps, goroutines*each)
	}
}
