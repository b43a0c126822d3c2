package comm

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"time"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/transport/shm"
	"github.com/onesided/onesided/rma"
)

var errNilBody = fmt.Errorf("%w: nil body", rma.ErrArg)

// Main calls [Init], body and [Comm.Close]. If one of them fails, it prints the error and ends the
// job with status 1.
func Main(body func(world *Comm) error, opts ...Option) {
	world, err := Init(opts...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	if err := run(world, body); err != nil {
		fmt.Fprintf(os.Stderr, "rank %d: %v\n", world.Rank(), err)
		if n := world.group().Node; n.Deserted.Load() || n.Watchdog.Found.Load() {
			// The first error may be another rank's, which waits in a deferred Free and has yet to print it.
			limit := time.AfterFunc(time.Second, func() { world.Abort(1) })
			if _ = world.Close(); limit.Stop() {
				os.Exit(1)
			}
		}
		world.Abort(1)
	}
}

// run calls body, and closes the world unless body has, or has failed.
func run(world *Comm, body func(*Comm) error) error {
	if body == nil {
		return group.Named("comm.Main", -1, errNilBody)
	}
	if err := body(world); err != nil {
		return err
	}
	if world.group().Usable() == nil {
		return world.Close()
	}
	_, _ = world.group().Close(), world.core().Finish() // these wait for another goroutine's, which has the errors
	return nil
}

// Init joins the job that this process was launched in, and returns its world. With no launcher,
// that is a world of one rank. It is collective, and if it fails on one rank it fails on all.
//
// So that peers are served at once while the program computes, Init raises GOMAXPROCS by one for
// each transport that it uses, and to at least 2. If the program fills those processors too, they
// are added once more. With still more busy goroutines, a peer waits for Go's time slices of 10 ms.
// Closing the world restores the setting.
//
// Until the world is closed, SIGQUIT prints what the rank waits for, and does not end the process.
func Init(opts ...Option) (*Comm, error) {
	const op = "comm.Init"
	cfg := configure(opts)
	job, err := bootstrap.Detect(cfg.Settings)
	if err != nil {
		return nil, group.Named(op, -1, cmp.Or(cfg.err, err))
	}
	return start(op, job, cfg, nil, os.Exit)
}

// Exchanger is a communicator of a program that already runs MPI. *mpi.Comm of
// github.com/emer/empi has these methods.
type Exchanger interface {
	Rank() int
	Size() int
	// AllGatherU8 fills dest with every rank's orig, in rank order.
	AllGatherU8(dest, orig []uint8) error
}

// Join is [Init] for the ranks of x. It calls x only before it returns, from the caller's goroutine.
func Join(x Exchanger, opts ...Option) (*Comm, error) {
	const op = "comm.Join"
	job, err := bootstrap.Join(x)
	if err != nil {
		return nil, group.Named(op, -1, err)
	}
	return start(op, job, configure(opts), nil, os.Exit)
}

func start(op string, job bootstrap.Job, cfg config, domain *shm.Domain, exit func(int)) (*Comm, error) {
	name := sha256.Sum256(append([]byte("timeline"), job.Secret()...))
	watch := observe.Config{Rank: job.Rank(), Observers: cfg.observers, Trace: cfg.Trace, Job: fmt.Sprintf("%x", name[:4])}
	if cfg.Stats {
		watch.Stats = os.Stderr
	}
	recorder, err := observe.New(watch)
	g, err := communicator.Start(node.Config{
		Job: job, Settings: cfg.Settings, Status: cmp.Or(cfg.err, err), Recorder: recorder, Domain: domain, Exit: exit,
	})
	return (*Comm)(g), group.Named(op, -1, err)
}
