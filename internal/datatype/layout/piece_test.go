package layout

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestPiecesCoverTheLayoutInOrder(t *testing.T) {
	var d Decoder
	check(t, func(t *rapid.T) {
		m, size := drawModel(t), rapid.IntRange(0, 24).Draw(t, "size")
		room := rapid.IntRange(0, 800).Draw(t, "room")
		for done := 0; done < m.Count(); {
			wire, n := m.AppendPiece([]byte("head"), done, size, room)
			piece, ok := bytes.CutPrefix(wire, []byte("head"))
			if !ok || len(piece)%8 != 0 || len(piece)+n*size > room || (n == 0) != (len(piece) == 0) {
				t.Fatalf("%d elements in %q", n, wire)
			}
			if n == 0 {
				if room >= 512+size {
					t.Fatal("nothing fits")
				}
				room = 512 + size
				continue
			}
			l, skip, count, rest, err := d.Decode(append(piece, "tail"...))
			if err != nil || count != n || string(rest) != "tail" || l.Span() != m.span() {
				t.Fatalf("error %v, %d of %d elements, span %d, then %q", err, count, n, l.Span(), rest)
			}
			if got := picks(l, skip, n); !slices.Equal(got, m.want[done:done+n]) {
				t.Fatalf("got %v, want %v", got, m.want[done:done+n])
			}
			if whole := (model{l, picks(l, 0, l.Count())}); l.Overlaps() != whole.overlaps() {
				t.Fatalf("Overlaps is %v for %v", l.Overlaps(), whole.want)
			}
			if _, _, _, _, err := d.Decode(piece[:rapid.IntRange(0, len(piece)-1).Draw(t, "cut")]); err == nil {
				t.Fatal("a truncated piece was taken")
			}
			done += n
		}
	})
}

func words(all ...uint64) (b []byte) {
	for _, w := range all {
		b = binary.LittleEndian.AppendUint64(b, w)
	}
	return b
}

// The bytes are fixed, so ranks of any byte order and word size that pass this understand each other.
func TestPiecesAreTheSameOnEveryMachine(t *testing.T) {
	for _, c := range []struct {
		l    Layout
		wire []byte
		want []int
	}{
		{Contiguous(3), words(1, 0, 1, 2, 0, 3), []int{1, 2}},
		{Vector(2, 2, 0x01020304), words(1, 1, 1, 3, 0, 2, 2, 0x01020304), []int{1, 0x01020304, 0x01020305}},
		{Indexed([]int{2, 1}, []int{0x100, 5}), append(words(3, 2, 0x102), 1, 1, 0, 0, 1, 0, 0, 0, 5, 0, 0, 0, 1, 0, 0, 0), []int{0x101, 5}},
	} {
		if wire, _ := c.l.AppendPiece(nil, 1, 8, 1024); !bytes.Equal(wire, c.wire) {
			t.Errorf("got %x, want %x", wire, c.wire)
		}
		l, skip, n, _, err := new(Decoder).Decode(c.wire)
		if got := picks(l, skip, n); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("got %v and %v, want %v", got, err, c.want)
		}
	}
}

func TestPiecesOfWideSendersAreNeverCutShort(t *testing.T) {
	const far = 1 << 32
	for _, wire := range [][]byte{words(1, 1, 0, 2, 0, 1, 2, far), words(2, 2, far+1, 0, 1, far, 1)} {
		l, _, _, _, err := new(Decoder).Decode(wire)
		if fits := math.MaxInt > far; (err == nil) != fits || fits && int64(l.Span()) != far+1 {
			t.Errorf("%x: span %d, error %v", wire, l.Span(), err)
		}
	}
}

var malformed = map[string][]byte{
	"empty":             nil,
	"unknown form":      words(3, 0, 0, 1, 0, 1),
	"no elements":       words(1, 0, 0, 0, 0, 1),
	"skip past the end": words(1, 0, 2, 1, 0, 2),
	"too many elements": words(1, 0, 1, 2, 0, 2),
	"negative start":    words(1, 0, 0, 1, math.MaxUint64, 1),
	"empty block":       words(1, 0, 0, 1, 0, 0),
	"empty dimension":   words(1, 1, 0, 1, 0, 1, 0, 1),
	"span overflows":    words(1, 1, 0, 1, 0, 1, 3, math.MaxInt),
	"count overflows":   words(1, 1, 0, 1, 0, 2, math.MaxInt, 0),
	"17 dimensions":     append(words(1, 17, 0, 1, 0, 1), bytes.Repeat(words(2, 0), 17)...),
	"no runs":           words(2, 0, 5),
	"runs not there":    words(2, math.MaxInt, 5, 0, 1),
	"run past the span": words(2, 1, 5, 4, 2),
	"run overflows":     words(2, 1, math.MaxInt, math.MaxInt, 1),
}

func TestMalformedPiecesAreRefused(t *testing.T) {
	for name, wire := range malformed {
		if _, _, _, _, err := new(Decoder).Decode(wire); err == nil {
			t.Errorf("%s was taken", name)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, wire := range malformed {
		f.Add(wire)
	}
	for _, l := range []Layout{Contiguous(9), Strided([]int{2, 3, 2}, []int{5, 11, 1}), Indexed([]int{2, 1, 4}, []int{9, 0, 3})} {
		wire, _ := l.AppendPiece(nil, 1, 0, 1024)
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		l, skip, n, rest, err := new(Decoder).Decode(wire)
		if err != nil {
			return
		}
		if skip < 0 || n < 1 || n > l.Count()-skip || !bytes.HasSuffix(wire, rest) {
			t.Fatalf("elements %d+%d of %d", skip, n, l.Count())
		}
		n = min(n, 256)
		m := model{l, picks(l, skip, n)}
		if len(m.want) != n || slices.Min(m.want) < 0 || slices.Max(m.want) >= l.Span() || m.overlaps() && !l.Overlaps() {
			t.Fatalf("span %d and overlaps %v, but picks %v", l.Span(), l.Overlaps(), m.want)
		}
		if l.Span() > 1<<16 {
			return
		}
		u := Unit{1, 1}
		buf, packed := noise(1, l.Span(), u), make([]byte, n)
		l.Pack(packed, inner(buf), u, skip)
		for i, at := range m.want {
			if packed[i] != inner(buf)[at] {
				t.Fatalf("element %d of %v differs", i, m.want)
			}
		}
	})
}

func TestRunsBeyond32BitsTravelWhole(t *testing.T) {
	const far = math.MaxInt - 8
	wire, _ := Indexed([]int{2, 3}, []int{far, 5}).AppendPiece(nil, 1, 8, 1024)
	l, skip, n, _, err := new(Decoder).Decode(wire)
	if got := picks(l, skip, n); err != nil || !slices.Equal(got, []int{far + 1, 5, 6, 7}) {
		t.Errorf("got %v and %v", got, err)
	}
}
