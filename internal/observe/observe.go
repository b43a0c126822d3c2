// Package observe shows what a rank does: it feeds calls to observers, counts them for RMA_STATS,
// writes them to a timeline for RMA_TRACE, and says on SIGQUIT what the rank waits for.
package observe

import (
	"io"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/transport"
)

// Event is one finished call. It has the fields of comm.Event.
type Event struct {
	Op        string
	Rank      int
	Peer      int
	Transport string
	Bytes     int
	Start     time.Time
	Duration  time.Duration
	Err       error
}

var epoch = time.Now()

// Now returns the time that Record takes as a call's start.
func Now() time.Duration { return time.Since(epoch) }

// Config says what is to be recorded.
type Config struct {
	Rank      int
	Observers []func(Event)
	Stats     io.Writer // where the counts go, or nil
	Trace     string    // a folder, or ""
	Job       string    // names the job's timeline
}

// Recorder takes one rank's calls.
type Recorder struct {
	cfg Config

	mu    sync.Mutex
	stats stats
	trace *trace
	due   bool // a timer will flush the trace
}

// New returns a recorder, or nil if there is nothing to record.
func New(cfg Config) (r *Recorder, err error) {
	if len(cfg.Observers) == 0 && cfg.Stats == nil && cfg.Trace == "" {
		return nil, nil
	}
	r = &Recorder{cfg: cfg}
	if cfg.Stats != nil {
		r.stats = stats{}
	}
	if cfg.Trace != "" {
		if r.trace, err = openTrace(cfg.Trace, cfg.Job, cfg.Rank); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Record takes a call that began at start, and has just ended. It fills in the rank and the times.
func (r *Recorder) Record(e Event, start time.Duration) {
	e.Rank, e.Start, e.Duration = r.cfg.Rank, epoch.Add(start), Now()-start
	for _, observer := range r.cfg.Observers {
		observer(e)
	}
	if r.cfg.Stats == nil && r.cfg.Trace == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stats != nil {
		r.stats.add(&e)
	}
	if r.trace != nil {
		if r.trace.add(&e); !r.due { // the rank may hang in its next call, and then be killed
			r.due = true
			time.AfterFunc(batchAge, r.flushTrace)
		}
	}
}

// Flush prints the counts so far, and writes the calls that the timeline still lacks. r may be nil.
func (r *Recorder) Flush(counters []transport.Counter) {
	if r == nil {
		return
	}
	r.flushTrace()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stats != nil {
		r.stats.print(r.cfg.Stats, r.cfg.Rank, counters)
	}
}

func (r *Recorder) flushTrace() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.due = false; r.trace != nil {
		r.trace.flush()
	}
}

// Close prints the counts and ends the timeline. Only the first call does so. r may be nil.
func (r *Recorder) Close(counters []transport.Counter) (err error) {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stats != nil {
		r.stats.print(r.cfg.Stats, r.cfg.Rank, counters)
	}
	if r.trace != nil {
		err = r.trace.close()
	}
	r.stats, r.trace = nil, nil
	return err
}
