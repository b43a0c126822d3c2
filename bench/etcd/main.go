// Command etcd runs mutex_contention's critical section under etcd's concurrency.Mutex. It is a
// module of its own, so that the library does not depend on etcd. Run it with -help for its flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/onesided/onesided/bench/internal/contend"
	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/comm"
)

const about = `
Starts one etcd server on loopback, with its data under TMPDIR, and ranks that each have a client and
a session. They increment a counter in a shared-memory window under one concurrency.Mutex. Prints Go
benchmark lines. etcd's lock is replicated and written to disk; onesided's is not.`

// endpointVariable gives the ranks the server's address.
const endpointVariable = "ONESIDED_BENCH_ETCD"

func main() { harness.Main("etcd", run) }

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var (
		counts []int
		cfg    = contend.Config{Goroutines: 1}
	)
	fs := flag.NewFlagSet("etcd", flag.ContinueOnError)
	harness.Var(fs, &counts, "ranks", "1,2,4,16", harness.List(harness.Count(harness.MaxRanks)), "`counts` of ranks to try")
	harness.Var(fs, &cfg.Duration, "duration", "1s", harness.Duration(time.Millisecond), "`time` for each count")
	program := fs.String("server", "etcd", "the server's `program`")
	if err := harness.Parse(fs, args, about, stdout); err != nil {
		return err
	}
	if harness.IsRank() {
		_, err := harness.Part()
		if err == nil {
			comm.Main(func(world *comm.Comm) error { return inJob(ctx, world, cfg, stdout) })
		}
		return err
	}
	return withServer(ctx, *program, func(endpoint string) error {
		for _, ranks := range counts {
			job := harness.Job{Ranks: ranks, Args: args, Env: []string{endpointVariable + "=" + endpoint}}
			if err := job.ForPart("client").Run(ctx, stdout, stderr); err != nil {
				return err
			}
		}
		return nil
	})
}

// inJob is one rank's part. Rank 0 reports.
func inJob(ctx context.Context, world *comm.Comm, cfg contend.Config, out io.Writer) error {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{os.Getenv(endpointVariable)}})
	if err != nil {
		return err
	}
	defer client.Close()
	// The client waits for a lost server for as long as its context lets it.
	ctx, cancel := context.WithTimeout(ctx, cfg.Duration+time.Minute)
	defer cancel()
	session, err := concurrency.NewSession(client, concurrency.WithContext(ctx))
	if err != nil {
		return err
	}
	r, err := contend.Run(ctx, world, []contend.Locker{locker{concurrency.NewMutex(session, "/counter"), ctx}}, cfg)
	if err == nil && world.Rank() == 0 {
		_, err = fmt.Fprintln(out, r.Line(fmt.Sprint("Mutex/lock=etcd/ranks=", world.Size())))
	}
	return errors.Join(err, session.Close())
}

// A locker gives etcd's Unlock the context that contend.Locker's lacks.
type locker struct {
	*concurrency.Mutex
	ctx context.Context
}

func (l locker) Unlock() error { return l.Mutex.Unlock(l.ctx) }
