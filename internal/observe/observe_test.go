package observe

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

func TestNothingToRecord(t *testing.T) {
	r, err := New(Config{Rank: 3})
	if r.Flush(nil); r != nil || err != nil || r.Close(nil) != nil {
		t.Errorf("got %v, %v", r, err)
	}
}

func TestStatsTable(t *testing.T) {
	s := stats{}
	for _, e := range []Event{
		{Op: "window.Put", Transport: "tcp", Bytes: 8, Duration: time.Microsecond},
		{Op: "window.Put", Transport: "shm", Bytes: 16, Duration: 20},
		{Op: "comm.Barrier", Duration: time.Second},
		{Op: "window.Put", Transport: "tcp", Duration: 3 * time.Microsecond, Err: rma.ErrRange},
	} {
		s.add(&e)
	}
	var text strings.Builder
	s.print(&text, 2, []transport.Counter{{Name: "ib cache hits", Value: 5}})
	const want = `rank 2: operation     transport  calls  errors  bytes  time  mean  longest
rank 2: comm.Barrier  -          1      0       0      1s    1s    1s
rank 2: window.Put    shm        1      0       16     20ns  20ns  20ns
rank 2: window.Put    tcp        2      1       8      4µs   2µs   3µs
rank 2: ib cache hits: 5
`
	if text.String() != want {
		t.Errorf("got:\n%swant:\n%s", &text, want)
	}
}

type slice struct {
	Ph, Name string
	Pid, Tid int
	Ts, Dur  float64
	Args     struct{ Error string }
}

func timeline(t *testing.T, dir string) (events []slice) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "trace-job.json"))
	if err = errors.Join(err, json.Unmarshal(text, &events)); err != nil {
		t.Fatal(err)
	}
	return events
}

func tracer(t *testing.T, dir string, rank int) *Recorder {
	r, err := New(Config{Rank: rank, Trace: dir, Job: "job"})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// A viewer drops the calls of one thread that overlap.
func TestConcurrentCallsLieInTracks(t *testing.T) {
	const ranks, goroutines, calls = 3, 4, 1500
	dir, odd := t.TempDir(), errors.New("\"quoted\"\n\xff")
	var all sync.WaitGroup
	for rank := range ranks {
		r := tracer(t, dir, rank)
		all.Go(func() {
			var callers sync.WaitGroup
			for range goroutines {
				callers.Go(func() {
					for range calls {
						r.Record(Event{Op: "window.Put", Peer: 1, Transport: "shm", Err: odd}, Now())
					}
				})
			}
			if callers.Wait(); r.Close(nil) != nil {
				t.Error("Close failed")
			}
			r.Record(Event{Op: "too late"}, Now())
		})
	}
	all.Wait()
	count, free := 0, map[[2]int]float64{}
	for _, e := range timeline(t, dir) {
		if e.Ph != "X" {
			continue
		}
		const rounding = 1e-4
		track := [2]int{e.Pid, e.Tid}
		if count++; e.Ts <= 0 || e.Ts < free[track]-rounding || e.Args.Error != "\"quoted\"\n\ufffd" {
			t.Fatalf("%+v, in a track that is free from %f", e, free[track])
		}
		free[track] = e.Ts + e.Dur
	}
	if count != ranks*goroutines*calls {
		t.Errorf("%d calls", count)
	}
}

func TestTimelineIsBounded(t *testing.T) {
	dir := t.TempDir()
	r := tracer(t, dir, 0)
	r.trace.events = MaxEvents - 1
	for range 4 {
		r.Record(Event{Op: "call", Peer: -1}, Now())
	}
	if err := r.Close(nil); err != nil {
		t.Fatal(err)
	}
	events := timeline(t, dir)
	if last := events[len(events)-3:]; last[0].Ph != "M" || last[1].Name != "call" || last[2].Name != "3 later calls left out" {
		t.Errorf("%+v", last)
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "trace-job.json")
	if err := os.WriteFile(path, []byte("my notes"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := New(Config{Trace: dir, Job: "job"})
	if text, _ := os.ReadFile(path); !errors.Is(err, rma.ErrArg) || string(text) != "my notes" {
		t.Errorf("got %v, and the file holds %q", err, text)
	}
}

func TestFailedWriteIsReported(t *testing.T) {
	r := tracer(t, t.TempDir(), 0)
	r.trace.file.Close()
	r.Record(Event{Op: "call"}, Now())
	if err := r.Close(nil); err == nil || !strings.Contains(err.Error(), "RMA_TRACE") {
		t.Errorf("got %v", err)
	}
}

func TestTheLastCallBeforeAHangIsWritten(t *testing.T) {
	dir := t.TempDir()
	r := tracer(t, dir, 0)
	defer r.Close(nil)
	r.Record(Event{Op: "last call"}, Now())
	for written := false; !written; time.Sleep(time.Millisecond) {
		r.mu.Lock()
		written = len(r.trace.batch) == 0
		r.mu.Unlock()
	}
	if events := timeline(t, dir); events[len(events)-1].Name != "last call" {
		t.Errorf("%+v", events)
	}
}
