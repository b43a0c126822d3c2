package sys

import (
	"runtime"
	"sync"
	"testing"
)

func TestMutexExcludes(t *testing.T) {
	const goroutines, rounds = 16, 5000
	var (
		m     Mutex
		all   sync.WaitGroup
		count int
	)
	for range goroutines {
		all.Go(func() {
			for i := range rounds {
				m.Lock()
				seen := count
				if i%50 == 0 { // the others go to sleep
					runtime.Gosched()
				}
				count = seen + 1
				m.Unlock()
			}
		})
	}
	if all.Wait(); count != goroutines*rounds || !m.TryLock() || m.TryLock() {
		t.Errorf("counted %d of %d, or TryLock is wrong", count, goroutines*rounds)
	}
}
