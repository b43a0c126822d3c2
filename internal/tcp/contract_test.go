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
