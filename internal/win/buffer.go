package win

import (
	"sync"

	"github.com/onesided/onesided/internal/transport"
)

const bufferSize = transport.MinPayload

// A buffer is scratch space, aligned for any element type.
type buffer struct {
	bytes []byte
	runs  []transport.Run
	err   error // the outcome of a read into bytes
}

var spareBuffers = sync.Pool{New: func() any { return &buffer{bytes: make([]byte, bufferSize)} }}

// getBuffer returns a buffer of at least n bytes, and at least bufferSize.
func getBuffer(n int) *buffer {
	b := spareBuffers.Get().(*buffer)
	if len(b.bytes) < n {
		b.bytes = make([]byte, n)
	}
	return b
}

func (b *buffer) release() { spareBuffers.Put(b) }
