//go:build !linux || portable

package shm

import "github.com/onesided/onesided/internal/transport"

// Open opens the transport for a rank that is a process. Here that reaches only the rank itself.
func Open(cfg transport.Config) (transport.Shared, error) { return new(Domain).Open(cfg) }
