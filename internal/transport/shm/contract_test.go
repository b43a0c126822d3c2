package shm

import (
	"testing"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

func open(cfg transport.Config) (transport.Transport, error) { return Open(cfg) }

// townOpener founds a town for each job.
func townOpener() transport.Opener {
	var town *Town
	return func(cfg transport.Config) (transport.Transport, error) {
		if cfg.Rank == 0 {
			town = new(Town)
		}
		return town.Open(cfg)
	}
}

func TestContract(t *testing.T)     { transporttest.Run(t, open) }
func TestContractTown(t *testing.T) { transporttest.Run(t, townOpener()) }
func TestProcesses(t *testing.T)    { transporttest.RunProcesses(t, open) }

func TestNoAllocation(t *testing.T) { transporttest.NoAllocation(t, open) }

func BenchmarkProcesses(b *testing.B) { transporttest.Benchmark(b, open) }
