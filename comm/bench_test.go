package comm_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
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

// BenchmarkLocal measures ranks that are goroutines; bench/rma measures processes.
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
