//go:build linux && !portable

package shm

import (
	"testing"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

func open(cfg transport.Config) (transport.Transport, error) { return Open(cfg) }

// domainOpener makes a Domain for each job.
func domainOpener() transport.Opener {
	var domain *Domain
	return func(cfg transport.Config) (transport.Transport, error) {
		if cfg.Rank == 0 {
			domain = new(Domain)
		}
		return domain.Open(cfg)
	}
}

func TestContract(t *testing.T)          { transporttest.Run(t, open) }
func TestContractInProcess(t *testing.T) { transporttest.Run(t, domainOpener()) }
func TestProcesses(t *testing.T)         { transporttest.RunProcesses(t, open) }

func TestNoAllocation(t *testing.T) { transporttest.NoAllocation(t, open) }

func BenchmarkProcesses(b *testing.B) { transporttest.Benchmark(b, open) }
