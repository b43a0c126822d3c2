package datatype

import (
	"fmt"
	"strings"
)

// describeLimit is the length at which a description is cut short.
const describeLimit = 1000

// Describe returns the layout of the type on this machine, in at most about 1 KiB, as in
// "{Value float64 @0, Index int32 @8} (16 bytes)". Offsets count from the enclosing struct.
func (t *Type) Describe() string { return t.shape.describe(native) }

func (s *shape) describe(w wordSize) string {
	var b strings.Builder
	s.write(&b, w)
	text := b.String()
	if len(text) > describeLimit {
		text = strings.ToValidUTF8(text[:describeLimit], "") + "..."
	}
	return fmt.Sprintf("%s (%d bytes)", text, s.extent[w].size)
}

func (s *shape) write(b *strings.Builder, w wordSize) {
	switch {
	case s.wordSized():
		fmt.Fprintf(b, "%s%d", strings.TrimSuffix(s.rt.Kind().String(), "ptr"), 8*w.bytes())
	case s.leaf != Opaque:
		b.WriteString(s.leaf.String())
	case s.elem != nil:
		fmt.Fprintf(b, "[%d]", s.rt.Len())
		s.elem.write(b, w)
	default:
		b.WriteByte('{')
		for i, f := range s.fields {
			if b.Len() > describeLimit {
				return
			}
			if i > 0 {
				b.WriteString(", ")
			}
			b.WriteString(f.name + " ")
			f.write(b, w)
			fmt.Fprintf(b, " @%d", f.at[w])
		}
		b.WriteByte('}')
	}
}
