package launch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/onesided/onesided/internal/sys/child"
)

const (
	settleTime  = 50 * time.Millisecond // after a failure, for its cause to come to light
	cleanupTime = 5 * time.Second       // after an interrupt, for the ranks to end by themselves
	drainTime   = time.Second           // after the last rank, for its pipes to close
)

// A supervisor follows the ranks of a running job and decides when and how it ends.
type supervisor struct {
	job            *Job
	ranks          []*process
	endings        chan ending
	stdout, stderr *sink
	writers        sync.WaitGroup // the goroutines that write to the sinks

	deadline    <-chan time.Time // when to kill the ranks
	interrupted bool
	aborted     bool
	victims     map[int]bool // the ranks that the supervisor killed; nil until it does
	cause       *ending      // the failure that gives the job its status
	status      int          // with err, if the launcher itself failed
	err         error
}

func newSupervisor(j *Job, size int) *supervisor {
	s := &supervisor{job: j, endings: make(chan ending, size)}
	s.stdout, s.stderr = newSinks(j.Stdout, j.Stderr)
	return s
}

// abort is the PMI server's callback.
func (s *supervisor) abort(rank, code int) { s.endings <- ending{rank: rank, code: code, abort: true} }

// watch takes on a rank that has started. serve answers its PMI requests.
func (s *supervisor) watch(p *process, serve func() error) {
	s.ranks = append(s.ranks, p)
	s.writers.Go(func() { s.stdout.forward(p.rank, &pipeReader{pipe: p.stdout}) })
	s.writers.Go(func() { s.stderr.forward(p.rank, &pipeReader{pipe: p.stderr}) })
	served := make(chan struct{})
	s.writers.Go(func() {
		if p.Socket == nil {
			close(served)
			return
		}
		err := serve()
		p.Socket.Close()
		close(served)
		if err != nil {
			s.stderr.report("rank %d: %v", p.rank, err)
		}
	})
	go func() {
		e := p.wait()
		// The server reads what the rank last sent, so an abort comes before the exit that
		// follows it. It then sees the end, even if a child of the rank holds the socket.
		if p.Socket != nil {
			_, _ = p.Socket.CloseWrite(), p.Socket.CloseRead()
		}
		<-served
		s.endings <- e
	}()
}

// wait returns when every rank has ended and its output is forwarded.
func (s *supervisor) wait(ctx context.Context) (status int, err error) {
	cancelled := ctx.Done()
	for running := len(s.ranks); running > 0; {
		select {
		case e := <-s.endings:
			if !e.abort {
				running--
			}
			s.judge(e)
		case sig := <-s.job.Signals:
			s.pass(sig)
		case <-s.deadline:
			s.kill()
		case <-cancelled:
			cancelled = nil
			s.fail(1, context.Cause(ctx))
		}
	}
	s.finish(ctx)
	if s.cause != nil {
		status = s.cause.status()
	}
	if s.err != nil {
		return cmp.Or(status, s.status), s.err
	}
	return status, nil
}

// judge takes note of how a rank ended.
func (s *supervisor) judge(e ending) {
	if !e.failed() || s.err != nil {
		return
	}
	if s.victims[e.rank] && (s.cause != nil || !s.interrupted) {
		return
	}
	switch {
	case s.interrupted: // the other ranks keep their time to clean up
		s.cause = cmp.Or(s.cause, &e)
	case s.job.KeepGoing && e.abort && !s.aborted:
		s.cause, s.aborted = &e, true
		s.deadline = time.After(settleTime)
	case s.job.KeepGoing:
		if !s.aborted {
			s.writers.Go(func() { s.stderr.report("%v", e) })
			if e.signal == 0 {
				s.cause = cmp.Or(s.cause, &e)
			}
		}
	case s.cause == nil:
		s.cause = &e
		s.deadline = time.After(settleTime)
	case e.blame() > s.cause.blame() && e.rank != s.cause.rank:
		s.cause = &e
	}
}

// pass sends the ranks a signal that the launcher got.
func (s *supervisor) pass(sig os.Signal) {
	if endsJob(sig) && s.interrupted {
		s.kill()
		return
	}
	if number, ok := sig.(syscall.Signal); ok {
		for _, p := range s.ranks {
			p.signal(number)
		}
	}
	switch {
	case endsJob(sig):
		s.interrupted = true
		if s.deadline == nil {
			s.deadline = time.After(cleanupTime)
		}
	default:
		child.Follow(sig)
	}
}

// fail ends the job for a reason of the launcher's own.
func (s *supervisor) fail(status int, err error) {
	if s.err == nil {
		s.status, s.err = status, err
	}
	s.kill()
}

// kill ends every rank now.
func (s *supervisor) kill() {
	if s.victims != nil {
		return
	}
	s.victims = map[int]bool{}
	for _, p := range s.ranks {
		s.victims[p.rank] = !p.dying()
	}
	for _, p := range s.ranks {
		p.signal(syscall.SIGKILL)
		_ = p.cmd.Process.Kill() // in case it has left its group
	}
}

// finish kills what the ranks left running, forwards the last output and reports the outcome.
func (s *supervisor) finish(ctx context.Context) {
	for _, p := range s.ranks {
		p.KillRest()
		deadline := time.Now().Add(drainTime)
		if cmp.Or(p.stdout.SetReadDeadline(deadline), p.stderr.SetReadDeadline(deadline)) != nil { // on Windows
			defer time.AfterFunc(10*drainTime, func() { p.stdout.Close(); p.stderr.Close() }).Stop()
		}
	}
	written := make(chan error, 1)
	reported := s.job.KeepGoing && !s.aborted && !s.interrupted
	go func() {
		s.writers.Wait()
		if s.cause != nil && !reported {
			s.stderr.report("%v", *s.cause)
		}
		written <- cmp.Or(s.stdout.err, s.stderr.err)
	}()
	if err := s.await(ctx, written); err != nil && s.err == nil {
		s.status, s.err = 1, fmt.Errorf("cannot forward output: %w", err)
	}
	for _, p := range s.ranks {
		closeAll(p.files)
	}
}

// await waits for the output to be written. A reader that has stalled does not hold up a job that
// was told to end.
func (s *supervisor) await(ctx context.Context, written <-chan error) error {
	for told := s.interrupted; !told; {
		select {
		case err := <-written:
			return err
		case sig := <-s.job.Signals:
			told = endsJob(sig)
		case <-ctx.Done():
			told = true
		}
	}
	select {
	case err := <-written:
		return err
	case <-time.After(2 * drainTime):
		return os.ErrDeadlineExceeded
	}
}
