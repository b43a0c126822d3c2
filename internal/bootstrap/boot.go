// Package bootstrap finds a process's place in its job. It gives each rank its number, the job's
// secret, and a slow all-gather with which to set up the transports.
//
// Errors wrap a cause from package rma. One that concerns a certain rank is an [*rma.Error].
package bootstrap

import (
	"fmt"
	"time"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

const (
	// MaxRanks is the size of the largest job.
	MaxRanks = 1<<18 - 1
	// MaxPart is the most bytes that a rank may give to one Allgather.
	MaxPart = 4096
)

// A Job is one rank's view of the start-up of its job.
// Abort and Close may be called at any time; the other calls come one after another.
type Job interface {
	Rank() int
	Size() int

	// Secret returns 32 bytes that all ranks of this job know, and that were never sent anywhere.
	Secret() []byte

	// Allgather is collective, and returns what each rank gave: up to MaxPart bytes. A rank that
	// does not come in time is rma.ErrTimeout, and one that has left is rma.ErrRankFailed.
	// After one error all calls fail.
	Allgather(mine []byte) ([][]byte, error)

	// Started says that no Allgather follows, and frees what only those needed.
	Started()

	// Abort asks the launcher, if it can be asked, to end the job with this status. It returns.
	Abort(code int)

	// Close frees the rest. If orderly, it tells the launcher that this rank has not failed.
	Close(orderly bool) error

	// Counters returns what start-up has cost this rank.
	Counters() []transport.Counter
}

// A medium is one way to reach the other ranks. Its methods are those of Job.
type medium interface {
	Allgather(mine []byte) ([][]byte, error)
	Started()
	Abort(code int)
	Close(orderly bool) error
}

// noLauncher is embedded by the media that have nobody to ask for an abort.
type noLauncher struct{}

func (noLauncher) Abort(int) {}

// A place is a rank and the size of its job.
type place struct{ rank, size int }

func (p place) Rank() int { return p.rank }
func (p place) Size() int { return p.size }

func (p place) check() error {
	if p.size < 1 || p.size > MaxRanks || p.rank < 0 || p.rank >= p.size {
		return fmt.Errorf("%w: rank %d of %d: a job has 1 to %d ranks, numbered from 0", rma.ErrArg, p.rank, p.size, MaxRanks)
	}
	return nil
}

// job adds to a medium the checks that are the same for all of them.
type job struct {
	place
	medium
	*counts
	secret []byte
	err    error // why Allgather can no longer be used
}

// newJob agrees on a secret through m, which it closes on failure.
func newJob(p place, m medium, c *counts, salt []byte) (Job, error) {
	j := &job{place: p, medium: m, counts: c}
	var err error
	if j.secret, err = agree(p, j.Allgather, salt); err != nil {
		_ = m.Close(false) // err says more
		return nil, err
	}
	return j, nil
}

func (j *job) Secret() []byte { return j.secret }

func (j *job) Allgather(mine []byte) (parts [][]byte, err error) {
	if j.err == nil && len(mine) > MaxPart {
		j.err = fmt.Errorf("%w: %d bytes to exchange at start-up, and the limit is %d", rma.ErrArg, len(mine), MaxPart)
	}
	if j.err == nil {
		parts, j.err = j.medium.Allgather(mine)
	}
	return parts, j.err
}

func (j *job) Started() {
	j.err = errOver
	j.medium.Started()
}

var errOver = fmt.Errorf("%w: start-up is over", rma.ErrClosed)

// blame returns an error that concerns one rank.
func blame(rank int, err error) error { return &rma.Error{Op: "start-up", Rank: rank, Err: err} }

func errLeft(rank int) error {
	return blame(rank, fmt.Errorf("%w: it left before the job had started", rma.ErrRankFailed))
}

// errMissing says that count ranks, of which first is the lowest, have not come.
func errMissing(first, count int, timeout time.Duration) error {
	others := ""
	if count > 1 {
		others = fmt.Sprintf(", nor did %d more", count-1)
	}
	return blame(first, fmt.Errorf("%w: it did not come within %v (RMA_TIMEOUT)%s", rma.ErrTimeout, timeout, others))
}

func errNoAnswer(timeout time.Duration) error {
	return fmt.Errorf("%w: no answer from the launcher within %v (RMA_TIMEOUT): most likely a rank has not come, and the launcher does not tell which",
		rma.ErrTimeout, timeout)
}

// deadline returns the time at which a wait that starts now ends: the zero time if never.
func deadline(timeout time.Duration) time.Time {
	if timeout == 0 {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}
