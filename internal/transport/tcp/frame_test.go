//go:build linux

package tcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"reflect"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

func frame(kind frameKind, h transport.Header, size int, payload []byte) []byte {
	var head [headSize]byte
	putHead(&head, kind, &h, size)
	return append(head[:], payload...)
}

type message struct {
	header  transport.Header
	payload string
}

// parse is the model of a decoder: it takes a whole stream.
func parse(stream []byte) (all []message, err error) {
	for len(stream) >= headSize {
		kind, size := frameKind(binary.LittleEndian.Uint32(stream)), int64(binary.LittleEndian.Uint32(stream[4:]))
		var h transport.Header
		h.Decode((*[transport.HeaderSize]byte)(stream[8:]))
		stream = stream[headSize:]
		switch {
		case kind == heartbeatFrame && size == 0:
		case kind == goodbyeFrame && size == 0:
			return all, transport.ErrLeft
		case kind != messageFrame || size > maxPayload:
			return all, errFrame
		case size > int64(len(stream)):
			return all, nil
		default:
			all, stream = append(all, message{h, string(stream[:size])}), stream[size:]
		}
	}
	return all, nil
}

// tape records messages. It places those with an odd Kind.
type tape struct {
	nobody
	messages   []message
	misaligned bool
}

func (*tape) Place(_ int, h transport.Header, n int) []byte {
	if h.Kind%2 == 0 {
		return nil
	}
	return aligned(n)
}

func (t *tape) Deliver(_ int, h transport.Header, payload []byte) {
	t.misaligned = t.misaligned || len(payload) > 0 && uintptr(unsafe.Pointer(&payload[0]))%8 != 0
	t.messages = append(t.messages, message{h, string(payload)})
	clear(payload)
}

// checkDecoder reads the stream as pump does, in pieces of the given lengths, over and over.
func checkDecoder(t rapid.TB, stream []byte, pieces []int) {
	want, wantErr := parse(stream)
	d := decoder{buffers: new(buffers), counts: new(counts)}
	var got tape
	var err error
	for i := 0; len(stream) > 0 && err == nil; i++ {
		piece := stream[:min(len(stream), pieces[i%len(pieces)])]
		var n int
		if gap := d.gap(); len(gap) > 0 {
			n = copy(gap, piece)
			d.fill(&got, n)
		} else {
			scratch := aligned(len(piece))
			n = copy(scratch, piece)
			err = d.feed(&got, scratch)
		}
		stream = stream[n:]
	}
	if !errors.Is(err, wantErr) || !reflect.DeepEqual(got.messages, want) || got.misaligned {
		t.Fatalf("got %d messages and %v, want %d and %v; misaligned: %v", len(got.messages), err, len(want), wantErr, got.misaligned)
	}
}

func TestDecoderIgnoresHowTheStreamIsCut(t *testing.T) {
	kinds := []frameKind{messageFrame, messageFrame, messageFrame, messageFrame, heartbeatFrame, goodbyeFrame, 0}
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		for i := range rapid.IntRange(0, 20).Draw(t, "frames") {
			kind, size := rapid.SampledFrom(kinds).Draw(t, "kind"), 0
			if kind == messageFrame {
				size = rapid.IntRange(0, 5000).Draw(t, "size")
			}
			stream = append(stream, frame(kind, transport.Header{Kind: uint8(i)}, size, transporttest.Pattern(uint64(i), size))...)
		}
		checkDecoder(t, stream, rapid.SliceOfN(rapid.IntRange(1, 9000), 1, 5).Draw(t, "pieces"))
	})
}

func FuzzDecoder(f *testing.F) {
	hello := frame(messageFrame, transport.Header{Kind: 1}, 5, []byte("hello"))
	for _, last := range [][]byte{
		hello,
		frame(heartbeatFrame, transport.Header{}, 0, hello),
		frame(heartbeatFrame, transport.Header{}, 1, hello),
		frame(goodbyeFrame, transport.Header{}, 0, hello),
		frame(messageFrame, transport.Header{}, maxPayload, hello),
		frame(messageFrame, transport.Header{}, maxPayload+1, hello),
		frame(messageFrame, transport.Header{}, -1, hello),
	} {
		f.Add(append(bytes.Clone(hello), last...), uint8(42), uint8(200))
	}
	f.Fuzz(func(t *testing.T, stream []byte, a, b uint8) { checkDecoder(t, stream, []int{int(a) + 1, int(b) + 1}) })
}

func FuzzAddress(f *testing.F) {
	c := address{timeout: time.Minute, listeners: []netip.AddrPort{
		netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("[::1]:65535"),
	}}
	for wire := c.encode(); len(wire) > 0; wire = wire[:len(wire)-1] {
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		c, err := decodeAddress(wire)
		if err != nil {
			return
		}
		if again, err := decodeAddress(c.encode()); err != nil || !reflect.DeepEqual(again, c) {
			t.Errorf("%v came back as %v, %v", c, again, err)
		}
	})
}
