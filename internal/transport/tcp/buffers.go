package tcp

import (
	"math/bits"
	"sync"
)

const (
	smallestBuffer = 4 << 10
	bufferClasses  = 10 // the largest, of 2 MiB, holds a whole frame, encrypted
)

// buffers lends memory to the frames that are on their way, so that idle links hold none.
type buffers [bufferClasses]sync.Pool

type buffer struct {
	bytes []byte // aligned to 8
	class int
}

// get returns a buffer of at least n > 0 bytes.
func (b *buffers) get(n int) *buffer {
	class := bits.Len(uint(n-1) / smallestBuffer)
	if class >= bufferClasses { // what a new connection sends again
		return &buffer{bytes: aligned(n), class: class}
	}
	if used, ok := b[class].Get().(*buffer); ok {
		return used
	}
	return &buffer{bytes: aligned(smallestBuffer << class), class: class}
}

func (b *buffers) put(used *buffer) {
	if used.class < bufferClasses {
		b[used.class].Put(used)
	}
}
