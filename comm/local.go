package comm

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/transport/shm"
	"github.com/onesided/onesided/rma"
)

// maxLocal bounds the memory of Local, which grows with the square of its ranks.
const maxLocal = 4096

// Local runs body as each of n ranks, from 1 to 4096, that are goroutines of this process. The race
// detector sees their windows. They share memory, unless another transport is forced.
//
// A rank whose body returns an error, panics or ends its goroutine has failed, and the others go on
// as if it had been killed. Local waits for all of them, and returns their errors, the earliest
// first. [Comm.Abort] closes every rank, and makes Local return an error.
func Local(n int, body func(world *Comm) error, opts ...Option) error {
	const op = "comm.Local"
	if n < 1 || n > maxLocal {
		return group.Named(op, -1, fmt.Errorf("%w: %d ranks: want 1 to %d", rma.ErrArg, n, maxLocal))
	}
	if body == nil {
		return group.Named(op, -1, errNilBody)
	}
	j := &localJob{body: body}
	j.aborted, j.cancel = context.WithCancel(context.Background())
	defer j.cancel()
	cfg := configure(opts)
	var (
		ranks  sync.WaitGroup
		domain shm.Domain
	)
	for _, job := range bootstrap.InProcess(n) {
		ranks.Go(func() {
			if world, err := start(op, job, cfg, &domain, j.abort); err == nil {
				j.run(world)
			} else {
				j.once.Do(func() { j.fail(err) }) // every rank has the same
			}
		})
	}
	ranks.Wait()
	if len(j.errs) == 1 {
		return j.errs[0]
	}
	return errors.Join(j.errs...)
}

type localJob struct {
	body    func(*Comm) error
	aborted context.Context
	cancel  func()
	once    sync.Once

	mu   sync.Mutex
	errs []error
}

func (j *localJob) fail(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.errs = append(j.errs, err)
}

func (j *localJob) abort(code int) {
	j.once.Do(func() {
		j.fail(group.Named("comm.Abort", -1, fmt.Errorf("%w: the job was aborted with status %d", rma.ErrRankFailed, code)))
		j.cancel()
	})
}

func (j *localJob) run(world *Comm) {
	g := world.group()
	kill := func() { _ = g.Node.Close(false) } // a job of goroutines has nothing to report
	stop := context.AfterFunc(j.aborted, kill)
	err := errors.New("its goroutine ended")
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		if err != nil {
			j.fail(fmt.Errorf("rank %d: %w", g.Me, err))
		}
		stop()
		kill()
		_ = world.core().Finish() // Close has returned its error, if the rank got that far
	}()
	err = run(world, j.body)
}
