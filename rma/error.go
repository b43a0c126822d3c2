package rma

import (
	"errors"
	"fmt"
	"strconv"
)

// The causes of an [Error], for errors.Is.
var (
	ErrArg         = errors.New("bad argument")
	ErrRank        = errors.New("no such rank")
	ErrRange       = errors.New("out of range")
	ErrEpoch       = errors.New("wrong epoch")
	ErrType        = errors.New("bad element type")
	ErrTruncated   = errors.New("message truncated")
	ErrMismatch    = errors.New("ranks disagree")
	ErrNoMemory    = errors.New("out of memory")
	ErrUnsupported = errors.New("not supported")
	ErrTimeout     = errors.New("timed out")
	ErrClosed      = errors.New("closed")
	ErrRankFailed  = errors.New("rank failed")
	ErrRevoked     = errors.New("communicator revoked")

	// ErrDeadlock says that ranks wait for each other, and that none has a goroutine which could end that.
	ErrDeadlock = errors.New("deadlock")
	// ErrNoQuorum says that too few ranks are left to be sure that no others go on. It also matches ErrRankFailed.
	ErrNoQuorum = fmt.Errorf("%w: no quorum", ErrRankFailed)
)

// Error is the type of the errors that comm, window and mutex return.
type Error struct {
	Op   string // the call, such as "window.Put"
	Rank int    // the peer concerned, in the call's communicator; -1 if there is none
	Err  error  // wraps one of this package's causes, or the error of a cancelled context
}

// Error returns the call, the peer and the cause.
func (e *Error) Error() string {
	text := e.Op
	if e.Rank != -1 {
		text += ": rank " + strconv.Itoa(e.Rank)
	}
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }
