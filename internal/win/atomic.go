package win

import (
	"bytes"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/memory"
)

const (
	longestHold = 64 << 10 // bytes updated under one taking of the stripes
	maxElement  = 16 << 10
)

// A spot is the elements that an operation names, in memory of this address space.
type spot struct {
	mem     []byte // a whole part or region
	stripes *memory.Stripes
	offset  int // of the operation's displacement in mem
	at      layout.Layout
	unit    layout.Unit
}

func (s *spot) bytes() []byte { return s.mem[s.offset:] }

// atomic does an accumulating action, at the origin for mapped memory and else at the target. It
// begins with the picked element number skip, and saves the old values in old. src and old are
// packed. old is nil if nobody wants it, and src if nothing changes.
func (s *spot) atomic(a Action, skip int, kernel datatype.Kernel, src, old []byte) {
	if a == Swap { // the operands are the expected value, then the new
		mem := s.bytes()[:len(old)]
		s.stripes.Lock(s.offset, len(mem))
		if copy(old, mem); bytes.Equal(old, src[:len(mem)]) {
			copy(mem, src[len(mem):])
		}
		s.stripes.Unlock(s.offset, len(mem))
		return
	}
	size, stride := s.unit.Size, s.unit.Stride
	total, most := max(len(src), len(old)), max(longestHold/stride, 1)
	cursor := s.at.Cursor(skip)
	for done := 0; done < total; {
		if n := s.cluster(&cursor, skip+done/size, kernel, src, old, done); n > 0 {
			done += n * size
			cursor = s.at.Cursor(skip + done/size)
			continue
		}
		first, n := cursor.Next(min((total-done)/size, most))
		start, span := s.offset+first*stride, (n-1)*stride+size
		pieces, length := n, size
		if stride == size {
			pieces, length = 1, n*size
		}
		s.stripes.Lock(start, span)
		for i := range pieces {
			mem := s.mem[start+i*stride:][:length]
			if old != nil {
				copy(old[done:], mem)
			}
			if src != nil {
				kernel(mem, src[done:][:length])
			}
			done += length
		}
		s.stripes.Unlock(start, span)
	}
}

// cluster is atomic for the next runs, if they are many, short and close together, and returns their elements.
// They take the stripes once, and pass through a buffer so that the kernel runs once too.
func (s *spot) cluster(cursor *layout.Cursor, skip int, kernel datatype.Kernel, src, old []byte, done int) int {
	const fewestRuns, longestRun, mostBytes = 8, 256, 8 << 10
	size, stride := s.unit.Size, s.unit.Stride
	first, end, n, runs := cursor.Cluster(min(max(len(src), len(old))-done, mostBytes)/size, longestHold/stride)
	if runs < fewestRuns || n*size > runs*longestRun {
		return 0
	}
	b := getBuffer(0)
	defer b.release()
	values, start, span := b.bytes[:n*size], s.offset+first*stride, (end-first-1)*stride+size
	s.stripes.Lock(start, span)
	if s.at.Pack(values, s.bytes(), s.unit, skip); old != nil {
		copy(old[done:], values)
	}
	if src != nil {
		kernel(values, src[done:][:len(values)])
		s.at.Unpack(s.bytes(), values, s.unit, skip)
	}
	s.stripes.Unlock(start, span)
	return n
}
