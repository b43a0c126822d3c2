package request

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
)

// counter is a Driver that only counts sleepers.
type counter struct {
	Driver
	sleepers atomic.Int32
}

func (*counter) Flush()             {}
func (c *counter) Expect(delta int) { c.sleepers.Add(int32(delta)) }

func TestDoneRacesWithComplete(t *testing.T) {
	failure := errors.New("failure")
	var c counter
	for range 1000 {
		s := New(&Source{Driver: &c})
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { s.Complete(failure) })
			wg.Go(func() {
				if <-s.Done(); !s.Finished() || !errors.Is(s.Result(), failure) {
					t.Errorf("finished %v, error %v", s.Finished(), s.Result())
				}
			})
		}
		wg.Wait()
	}
	if n := c.sleepers.Load(); n != 0 {
		t.Errorf("%d sleepers are left", n)
	}
}
