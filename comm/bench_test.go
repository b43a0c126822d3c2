//go:build linux

package comm_test

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
)

// workloads returns one iteration of each, on n elements.
func workloads(c *comm.Comm, n int) map[string]func() error {
	out, in := make([]float64, n), make([]float64, n)
	recv := func(from int) error {
		_, err := comm.Recv(c, in, from, 0)
		return err
	}
	return map[string]func() error{
		"Barrier":   c.Barrier,
		"Allreduce": func() error { return comm.Allreduce(c, in, out, rma.Sum) },
		"Bcast":     func() error { return comm.Bcast(c, out, 0) },
		"PingPong": func() error {
			switch c.Rank() {
			case 0:
				return errors.Join(comm.Send(c, out, 1, 0), recv(1))
			case 1:
				return errors.Join(recv(0), comm.Send(c, out, 0, 0))
			}
			return nil
		},
		"Dup": func() error {
			dup, err := c.Dup()
			return errors.Join(err, dup.Close())
		},
	}
}

// BenchmarkLocal measures ranks that are goroutines.
func BenchmarkLocal(b *testing.B) {
	for _, name := range []string{"Barrier", "Allreduce", "Bcast", "PingPong", "Dup"} {
		for _, size := range []int{2, 16} {
			b.Run(fmt.Sprintf("%s/ranks=%d", name, size), func(b *testing.B) {
				b.ReportAllocs()
				if err := comm.Local(size, func(c *comm.Comm) (err error) {
					step := workloads(c, 1)[name]
					for i := 0; i < b.N && err == nil; i++ {
						err = step()
					}
					return err
				}); err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}

func benchProgram() {
	name, n := os.Args[1], must(strconv.Atoi(os.Args[2]))
	var opts []comm.Option
	if len(os.Args) > 3 {
		opts = append(opts, comm.WithObserver(func(comm.Event) {}))
	}
	comm.Main(func(c *comm.Comm) error {
		step := workloads(c, 1)[name]
		for range 100 {
			check(step())
		}
		check(c.Barrier())
		start := time.Now()
		for range n {
			check(step())
		}
		if c.Rank() == 0 {
			fmt.Print(float64(time.Since(start)) / float64(n))
		}
		return nil
	}, opts...)
}

// measure reports the time of a workload as rank 0 sees it, without that of starting the job.
func measure(b *testing.B, name string, ranks int, env []string, args ...string) {
	job := jobtest.Job{Program: "bench", Ranks: ranks, Env: env, Args: append([]string{name, strconv.Itoa(b.N)}, args...)}
	b.ReportMetric(must(strconv.ParseFloat(strings.TrimSpace(job.Succeed(b).Stdout), 64)), "ns/op")
}

func BenchmarkProcesses(b *testing.B) {
	for _, name := range []string{"Barrier", "Allreduce", "PingPong"} {
		for _, link := range links {
			for _, size := range []int{2, 16} {
				b.Run(fmt.Sprintf("%s/link=%s/ranks=%d", name, link, size), func(b *testing.B) { measure(b, name, size, via(link)) })
			}
		}
	}
}

// BenchmarkObserved measures what watching adds to a call: the barrier of one rank does next to nothing.
func BenchmarkObserved(b *testing.B) {
	b.Run("off", func(b *testing.B) { measure(b, "Barrier", 1, nil) })
	b.Run("observer", func(b *testing.B) { measure(b, "Barrier", 1, nil, "observe") })
	b.Run("stats", func(b *testing.B) { measure(b, "Barrier", 1, []string{"RMA_STATS=1"}) })
	b.Run("trace", func(b *testing.B) { measure(b, "Barrier", 1, []string{"RMA_TRACE=" + b.TempDir()}) })
}

// unhookedBarrier is what Comm.Barrier would be if nothing could watch it.
//
//go:noinline
func unhookedBarrier(c *comm.Comm) error {
	if err := (*communicator.Comm)(c).Team().Barrier(); err != nil {
		return group.Named("comm.Barrier", -1, err)
	}
	return nil
}

// BenchmarkHooks measures what is left of watching when it is off, by a call with and without it.
func BenchmarkHooks(b *testing.B) {
	world := must(comm.Init())
	defer world.Close()
	b.Run("with", func(b *testing.B) {
		for b.Loop() {
			check(world.Barrier())
		}
	})
	b.Run("without", func(b *testing.B) {
		for b.Loop() {
			check(unhookedBarrier(world))
		}
	})
}
