package memory

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

func TestDescriptors(t *testing.T) {
	sent := Descriptor{Size: 5, Location: transport.Location{Chunk: 1 << 40, ChunkSize: 64, Offset: 59}, Address: 3, RDMA: []byte("key")}
	wire := sent.Append(nil)
	if got, rest, ok := Decode(append(wire, 9)); !ok || !reflect.DeepEqual(got, sent) || string(rest) != "\x09" {
		t.Errorf("Decode = %+v, %v, %v", got, rest, ok)
	}
	for n := range wire {
		if _, _, ok := Decode(wire[:n]); ok {
			t.Errorf("%d of %d bytes are accepted", n, len(wire))
		}
	}
	for _, outside := range []Descriptor{sent.Slice(0, 6), sent.Slice(math.MaxUint64-59, 2)} {
		if _, _, ok := Decode(outside.Append(nil)); ok {
			t.Errorf("%+v is accepted", outside)
		}
	}
}

func TestBytes(t *testing.T) {
	for n, want := range map[int]error{0: nil, 3: nil, -1: rma.ErrArg, math.MaxInt / 8: rma.ErrNoMemory} {
		if size, err := Bytes(n, 8); !errors.Is(err, want) || err == nil && size != 8*n {
			t.Errorf("Bytes(%d, 8) = %d, %v; want %v", n, size, err, want)
		}
	}
}
