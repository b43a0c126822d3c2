// Package pmix is a client of a launcher's PMIx server. It loads the site's libpmix at run time, and so needs neither
// that library nor its headers to build. Without cgo, Load only says so.
package pmix

import "fmt"

// Status is a PMIx call's result, as an error.
type Status struct {
	Call, Text string
	Code       int
}

func (s *Status) Error() string { return fmt.Sprintf("%s: %s (%d)", s.Call, s.Text, s.Code) }

// Timeout reports whether the status is PMIX_ERR_TIMEOUT.
func (s *Status) Timeout() bool { return s.Code == -24 }

// A Client's calls wait for the server. seconds, unless it is 0, asks that to give up after so long.
type Client interface {
	Init() (rank, size int, err error)
	// Put stores a value for all ranks, and commits it.
	Put(key string, value []byte) error
	// Fence waits for all ranks. With collect it brings their values along; else Get fetches each.
	Fence(collect bool, seconds int) error
	Get(rank int, key string, seconds int) ([]byte, error)
	Abort(code int) error
	Finalize() error
}
