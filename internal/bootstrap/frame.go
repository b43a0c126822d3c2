package bootstrap

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/onesided/onesided/internal/errcodec"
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
	kindFailure                      // start-up has failed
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

// failureFrame returns the frame that gives members the root's error: the rank concerned in four
// bytes, and the encoded cause. An error of the root's own is, to the members, its failure.
func failureFrame(err error, self int) frame {
	if !errcodec.HasCause(err) || errors.Is(err, rma.ErrClosed) {
		err = errLeft(self)
	}
	rank := -1
	if e, ok := errors.AsType[*rma.Error](err); ok {
		rank, err = e.Rank, e.Err
	}
	return frame{kindFailure, append(binary.BigEndian.AppendUint32(nil, uint32(rank)), errcodec.Encode(err)...)}
}

// failure returns the error in a failure frame.
func (f frame) failure() error {
	if f.kind != kindFailure || len(f.body) < 6 {
		return errGarbled
	}
	return blame(int(int32(binary.BigEndian.Uint32(f.body))), errcodec.Decode(f.body[4:]))
}
