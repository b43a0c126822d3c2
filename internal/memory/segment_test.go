package memory

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/onesided/onesided/rma"
)

func TestCards(t *testing.T) {
	card := Card{Size: 5, Key: 1 << 40, Mapping: 64, Offset: 59, Address: 3, RDMA: []byte("key")}
	wire := card.Append(nil)
	if got, rest, ok := Cut(append(wire, 9)); !ok || !reflect.DeepEqual(got, card) || string(rest) != "\x09" {
		t.Errorf("Cut = %+v, %v, %v", got, rest, ok)
	}
	for n := range wire {
		if _, _, ok := Cut(wire[:n]); ok {
			t.Errorf("%d of %d bytes are accepted", n, len(wire))
		}
	}
	for _, outside := range []Card{{Size: 6, Mapping: 64, Offset: 59}, {Size: 2, Mapping: 64, Offset: math.MaxUint64}} {
		if _, _, ok := Cut(outside.Append(nil)); ok {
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
