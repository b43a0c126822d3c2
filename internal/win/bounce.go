package win

import (
	"sync"

	"github.com/onesided/onesided/internal/datatype"
)

// bounceSize is how much data can be under way to or from one rank of the other byte order.
const bounceSize = 256 << 10

// A bounce holds a link's RDMA transfers in the target's byte order, from their start to the flush.
type bounce struct {
	mu     sync.Mutex // held across a flush, so that none returns before its gets are converted
	buffer *buffer    // nil while nothing is under way
	used   int
	gets   []bouncedGet
}

type bouncedGet struct {
	typ      *datatype.Type
	dst, src []byte
}

// transferSwapped starts a put or get for a rank of the other byte order.
func (l *link) transferSwapped(v *View, o *operation) error {
	b := l.bounce
	b.mu.Lock()
	defer b.mu.Unlock()
	return o.eachRun(v.unit, func(local, n int, remote uint64) (err error) {
		for done := 0; done < n && err == nil; {
			size := min(n-done, (bounceSize-b.used)/v.unit.Size*v.unit.Size)
			if size == 0 {
				err = l.drain()
				continue
			}
			data := b.take(size)
			if o.action == Get {
				b.gets = append(b.gets, bouncedGet{v.typ, o.dst[local+done:][:size], data})
				err = l.remote.Get(data, remote+uint64(done))
			} else {
				v.typ.Swap(data, o.src[local+done:][:size])
				err = l.remote.Put(data, remote+uint64(done))
			}
			done += size
		}
		return err
	})
}

func (b *bounce) take(size int) []byte {
	if b.buffer == nil {
		b.buffer = getBuffer(bounceSize)
	}
	b.used += size
	return b.buffer.bytes[b.used-size : b.used]
}

// drain completes what the bounce holds, and empties it. The caller holds its lock.
func (l *link) drain() error {
	b, err := l.bounce, l.remote.Flush()
	if err == nil {
		for _, get := range b.gets {
			get.typ.Swap(get.dst, get.src)
		}
	}
	if b.buffer != nil {
		b.buffer.release()
	}
	clear(b.gets)
	b.buffer, b.used, b.gets = nil, 0, b.gets[:0]
	return err
}
