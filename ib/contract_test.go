//go:build ib

package ib

import (
	"testing"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/tcp"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

func open(cfg transport.Config) (transport.Transport, error) { return Open(cfg, tcp.Open) }

func TestContract(t *testing.T)     { transporttest.Run(t, open) }
func TestProcesses(t *testing.T)    { transporttest.RunProcesses(t, open) }
func TestNoAllocation(t *testing.T) { transporttest.NoAllocation(t, open) }

func TestExchangeOnSeveralPairs(t *testing.T) {
	setenv(t, "RMA_IB_QPS=2 RMA_IB_INLINE=0 RMA_IB_MTU=1024")
	transporttest.Exchange(t, transporttest.Job{Open: open, Size: 3})
}
