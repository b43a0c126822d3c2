//go:build linux

package linear

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/test/jobtest"
)

var workloads = []struct {
	name  string
	body  func(*comm.Comm) error
	model porcupine.Model
}{
	{"mutex", locks(false), mutexModel},
	{"mutex-quantum", locks(false, mutex.Quantum(200*time.Microsecond)), mutexModel},
	{"rwmutex", locks(true), mutexModel},
	{"rwmutex-quantum", locks(true, mutex.Quantum(200*time.Microsecond)), mutexModel},
	{"atomics-allocate", atomics(true), atomicModel},
	{"atomics-create", atomics(false), atomicModel},
}

func TestMain(m *testing.M) {
	programs := map[string]func(){"deaths": func() { comm.Main(deaths) }}
	for _, w := range workloads {
		programs[w.name] = func() { comm.Main(w.body) }
	}
	jobtest.Main(m, programs)
}

func TestHistoriesAreLinearizable(t *testing.T) {
	for _, transport := range []string{"shm", "tcp"} {
		for _, w := range workloads {
			t.Run(transport+"/"+w.name, func(t *testing.T) {
				job := jobtest.Job{Program: w.name, Ranks: ranks, Env: []string{"RMA_TRANSPORT=" + transport}}
				history := historyOf(t, job)
				if len(history) < ranks*goroutines*turns {
					t.Fatalf("only %d calls were recorded", len(history))
				}
				t.Logf("%d calls, of which %d began during another", len(history), overlaps(history))
				if !linearizable(w.model, history) {
					t.Errorf("not linearizable:\n%s", must(json.Marshal(history)))
				}
			})
		}
	}
}

func overlaps(history []event) (n int) {
	slices.SortFunc(history, func(a, b event) int { return cmp.Compare(a.Start, b.Start) })
	var end int64
	for _, e := range history {
		if e.Start < end {
			n++
		}
		end = max(end, e.End)
	}
	return n
}

func historyOf(t *testing.T, job jobtest.Job) (history []event) {
	for line := range strings.Lines(job.Succeed(t).Stdout) {
		var events []event
		if err := json.Unmarshal([]byte(line), &events); err != nil {
			t.Fatal(err)
		}
		history = append(history, events...)
	}
	return history
}
