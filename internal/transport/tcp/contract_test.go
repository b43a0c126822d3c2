//go:build linux

package tcp

import (
	"testing"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

func openTLS(cfg transport.Config) (transport.Transport, error) {
	cfg.TLS = true
	return Open(cfg)
}

func TestContract(t *testing.T)    { transporttest.Run(t, Open) }
func TestContractTLS(t *testing.T) { transporttest.Run(t, openTLS) }

func TestProcesses(t *testing.T)    { transporttest.RunProcesses(t, Open) }
func TestProcessesTLS(t *testing.T) { transporttest.RunProcesses(t, openTLS) }

func TestNoAllocation(t *testing.T) { transporttest.NoAllocation(t, Open) }

func BenchmarkPlain(b *testing.B) { transporttest.Benchmark(b, Open) }
func BenchmarkTLS(b *testing.B)   { transporttest.Benchmark(b, openTLS) }

func TestNoAllocationTLS(t *testing.T) { transporttest.NoAllocation(t, openTLS) }
