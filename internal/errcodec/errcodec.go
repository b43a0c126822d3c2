// Package errcodec carries errors from one rank to another.
package errcodec

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/onesided/onesided/rma"
)

// causes are the errors that keep their identity on the wire, as bits by their index.
var causes = [...]error{
	rma.ErrArg, rma.ErrRank, rma.ErrRange, rma.ErrEpoch, rma.ErrType, rma.ErrTruncated, rma.ErrMismatch,
	rma.ErrNoMemory, rma.ErrUnsupported, rma.ErrTimeout, rma.ErrClosed, rma.ErrRankFailed, rma.ErrRevoked,
	rma.ErrDeadlock, rma.ErrNoQuorum,
}

const maxErrorText = 3000

// Encode returns an error in a form for another rank: its causes from package rma, and its
// text. A nil error is empty.
func Encode(err error) []byte {
	if err == nil {
		return nil
	}
	var mask uint16
	for i, cause := range causes {
		if errors.Is(err, cause) {
			mask |= 1 << i
		}
	}
	text := err.Error()
	return append(binary.LittleEndian.AppendUint16(nil, mask), text[:min(len(text), maxErrorText)]...)
}

// Decode undoes Encode.
func Decode(wire []byte) error {
	if len(wire) < 2 {
		return nil
	}
	err := &remoteError{text: strings.ToValidUTF8(string(wire[2:]), "")}
	for i, cause := range causes {
		if binary.LittleEndian.Uint16(wire)&(1<<i) != 0 {
			err.causes = append(err.causes, cause)
		}
	}
	return err
}

type remoteError struct {
	text   string
	causes []error
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Unwrap() []error { return e.causes }

// HasCause reports whether err matches one of the causes that keep their identity on the wire.
func HasCause(err error) bool {
	return slices.ContainsFunc(causes[:], func(cause error) bool { return errors.Is(err, cause) })
}
