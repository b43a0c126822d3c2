package message

import (
	"fmt"
	"math"
	"math/bits"
	"sync"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// Packed is the buffer of a message whose elements lie apart in the program's memory.
type Packed struct {
	buf    []byte
	spread Data
	of     layout.Layout
}

var sparePacked = sync.Pool{New: func() any { return new(Packed) }}

// Pick returns the data of a message that has the elements which a layout picks in d. Unless they are one run, that is the
// buffer of the Packed that it also returns, and filled unless the message is to be received.
func Pick(d Data, l layout.Layout, receives bool) (Data, *Packed, error) {
	size := d.Type.Size
	if err := l.Check(len(d.Bytes)/size, receives); err != nil {
		return Data{}, nil, fmt.Errorf("%w: the %w", rma.ErrRange, err)
	}
	if l.Count() > len(d.Bytes)/size && int64(l.Count()) > min(sys.Available(), math.MaxInt>>(bits.UintSize/64*16))/int64(size) { // it repeats elements
		return Data{}, nil, fmt.Errorf("%w: a message of %d elements", rma.ErrNoMemory, l.Count())
	}
	n := l.Count() * size
	if start, ok := l.Run(); ok {
		return Data{d.Bytes[start*size:][:n], d.Type}, nil, nil
	}
	p := sparePacked.Get().(*Packed)
	if cap(p.buf) < n {
		p.buf = datatype.NewBytes(n)
	}
	if p.buf, p.spread, p.of = p.buf[:n], d, l; !receives {
		l.Pack(p.buf, d.Bytes, layout.Unit{Size: size, Stride: size}, 0)
	}
	return Data{p.buf, d.Type}, p, nil
}

// Unpack puts the elements that were received in their places, and then is Release. p may be nil.
func (p *Packed) Unpack(count int) {
	if p != nil && count > 0 {
		size := p.spread.Type.Size
		p.of.Prefix(count).Unpack(p.spread.Bytes, p.buf[:count*size], layout.Unit{Size: size, Stride: size}, 0)
	}
	p.Release()
}

// Release ends the use of p, which may be nil.
func (p *Packed) Release() {
	if p != nil {
		*p = Packed{buf: p.buf}
		sparePacked.Put(p)
	}
}
