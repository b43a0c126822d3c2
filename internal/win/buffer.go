package win

import (
	"sync"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/transport"
)

const bufferSize = transport.MinPayload

// A buffer is scratch space, aligned for any element type.
type buffer struct {
	bytes []byte
	runs  []transport.Run
	err   error // the outcome of a read into bytes
}

// Long buffers have a pool of their own, so that the many short batches of a large job stay small.
var spareBuffers [2]sync.Pool

func poolFor(n int) *sync.Pool {
	if n > bufferSize {
		return &spareBuffers[1]
	}
	return &spareBuffers[0]
}

// getBuffer returns a buffer of at least n bytes, and at least bufferSize.
func getBuffer(n int) *buffer {
	b, _ := poolFor(n).Get().(*buffer)
	if b == nil || len(b.bytes) < n {
		b = &buffer{bytes: datatype.NewBytes(max(n, bufferSize))}
	}
	return b
}

func (b *buffer) release() { poolFor(len(b.bytes)).Put(b) }
