package deadlock

import (
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/onesided/onesided/internal/sys"
)

type task struct{ sync.WaitGroup }

func (t *task) run() { t.Done() }

// The outermost frame says whose a goroutine is. With one processor, a new goroutine mostly has not started at the dump.
func TestAMethodThatHasNotStartedIsItsOutermostFrame(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for range 100 {
		var job task
		job.Add(1)
		go job.run()
		all := sys.Goroutines()
		job.Wait()
		for _, g := range all {
			if strings.Contains(g.Stack, t.Name()+".gowrap") {
				if frames := framesOf(g); !strings.HasPrefix(frames[len(frames)-1], module) {
					t.Errorf("the frames are %q", frames)
				}
				return
			}
		}
	}
	t.Fatal("no dump has a goroutine that has not started")
}
