package lock

import (
	"slices"
	"sync"
	"testing"
)

func TestDeskQueuesNudgesUntilItIsLeft(t *testing.T) {
	var (
		d     Desk[int]
		steps []int
	)
	d.Step = func(waiter int) {
		if waiter == 1 {
			d.Nudge(3)
		}
		steps = append(steps, waiter)
	}
	d.Lock()
	d.Nudge(1)
	d.Nudge(2)
	steps = append(steps, 0)
	d.Unlock()
	d.Nudge(4)
	if want := []int{0, 1, 2, 3, 4}; !slices.Equal(steps, want) {
		t.Errorf("got %v, want %v", steps, want)
	}
}

func TestDeskLosesNoNudge(t *testing.T) {
	const goroutines, each = 4, 5000
	var (
		all   sync.WaitGroup
		steps int
	)
	d := Desk[int]{Step: func(int) { steps++ }}
	for range goroutines {
		all.Go(func() {
			for i := range each {
				d.Nudge(i)
			}
		})
	}
	if all.Wait(); steps != goroutines*each {
		t.Errorf("%d steps for %d nudges", steps, goroutines*each)
	}
}
