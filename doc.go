// Package onesided is MPI-style one-sided memory access (RMA) and distributed mutexes for Go.
//
// It has no API of its own. Package [comm] starts a job's ranks and moves messages between them,
// package [window] exposes their memory, and package [mutex] locks across them.
package onesided

import (
	// So that "go get" of the module fetches all that a program of these packages needs.
	_ "github.com/onesided/onesided/comm"
	_ "github.com/onesided/onesided/mutex"
	_ "github.com/onesided/onesided/window"
)
