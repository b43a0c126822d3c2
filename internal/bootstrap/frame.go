package bootstrap

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/onesided/onesided/rma"
)

// A frame is a message at a hub: a byte of kind, four of length, and the body.
type frame struct {
	kind frameKind
	body []byte
}

type frameKind uint8

const (
	kindPart    frameKind = iota + 1 // from a member: its part of an Allgather
	kindGiveUp                       // from a member: its time is up, so say who is missing
	kindAll                          // from the root: all parts, packed
	kindFailure                      // from the root: start-up has failed
)

const frameHeader = 5

func (f frame) encode() []byte {
	return append(binary.BigEndian.AppendUint32([]byte{byte(f.kind)}, uint32(len(f.body))), f.body...)
}

// readFrame reads a frame whose body is at most limit bytes.
func readFrame(r io.Reader, limit int) (frame, error) {
	var header [frameHeader]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if int64(length) > int64(limit) {
		return frame{}, errGarbled
	}
	f := frame{frameKind(header[0]), make([]byte, length)}
	_, err := io.ReadFull(r, f.body)
	return f, err
}

// causes lists what a failure frame can carry.
var causes = []error{rma.ErrTimeout, rma.ErrRankFailed, rma.ErrMismatch}

// failureFrame returns the frame that gives members the root's error: the index of its cause in a
// byte, the rank concerned in four, and its text.
func failureFrame(err error) frame {
	cause := slices.IndexFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	if cause < 0 {
		return failureFrame(errLeft(0))
	}
	rank := -1
	if e, ok := errors.AsType[*rma.Error](err); ok {
		rank, err = e.Rank, e.Err
	}
	return frame{kindFailure, append(binary.BigEndian.AppendUint32([]byte{byte(cause)}, uint32(rank)), err.Error()...)}
}

// failure returns the error in a failure frame.
func (f frame) failure() error {
	if f.kind != kindFailure || len(f.body) < 5 || int(f.body[0]) >= len(causes) {
		return errGarbled
	}
	return blame(int(int32(binary.BigEndian.Uint32(f.body[1:]))), relayed{string(f.body[5:]), causes[f.body[0]]})
}

// relayed is an error that came from the root.
type relayed struct {
	text  string
	cause error
}

func (e relayed) Error() string { return e.text }
func (e relayed) Unwrap() error { return e.cause }
