package ib

import (
	"errors"

	"github.com/onesided/onesided/internal/transport"
)

// Provider returns this transport for the list of package comm; programs have no use for it. side
// opens the transport that sets up queue pairs, and tells of lost peers.
func Provider(side transport.Opener) transport.Provider {
	return transport.Provider{Name: "ib", Open: func(cfg transport.Config) (transport.Transport, error) {
		t, err := Open(cfg, side)
		if !Built || errors.Is(err, ErrNoDevice) {
			err = absent{err}
		}
		return t, err
	}}
}

// absent adds transport.ErrAbsent to an error's causes, but not to its text.
type absent struct{ error }

func (a absent) Unwrap() []error { return []error{a.error, transport.ErrAbsent} }
