package node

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
}

const maxErrorText = 3000

// EncodeError returns an error in a form for another rank: its causes from package rma, and its
// text. A nil error is empty.
func EncodeError(err error) []byte {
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

// DecodeError undoes EncodeError.
func DecodeError(wire []byte) error {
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

func (e *remoteError) Error() string   { return e.text }
func (e *remoteError) Unwrap() []error { return e.causes }

// A record is a list of byte strings that a rank publishes at start-up.
type record [][]byte

func (r record) encode() (wire []byte) {
	for _, field := range r {
		wire = append(binary.AppendUvarint(wire, uint64(len(field))), field...)
	}
	return wire
}

func decodeRecord(wire []byte, fields int) (r record, ok bool) {
	for len(wire) > 0 {
		size, n := binary.Uvarint(wire)
		if n <= 0 || size > uint64(len(wire)-n) {
			return nil, false
		}
		r, wire = append(r, slices.Clip(wire[n:][:size])), wire[n:][size:]
	}
	return r, len(r) == fields
}
