package memory

import (
	"bytes"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/internal/heap"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// ledger hands out Go memory, and knows what is out.
type ledger struct {
	transport.Mapper
	out  map[uint64][]byte
	keys uint64
}

func (l *ledger) Allocate(n int) ([]byte, uint64, error) {
	l.keys++
	l.out[l.keys] = make([]byte, n)
	return l.out[l.keys], l.keys, nil
}

func (l *ledger) Share([]byte) (uint64, bool)  { return 0, false }
func (l *ledger) Release(_ []byte, key uint64) { delete(l.out, key) }

func TestBlocksAreZeroedApartAndFoundByPeers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mapper := &ledger{out: map[uint64][]byte{}}
		h, live := heap.New(mapper), map[byte][]byte{}
		sizes := []int{1, 16, 17, 4000, 200_000, 256 << 10, 256<<10 + 1}
		free := func(mark byte) {
			mem := live[mark]
			if bytes.Count(mem, []byte{mark}) != len(mem) {
				t.Fatalf("block %d was overwritten", mark)
			}
			place, release, ok := h.Expose(mem[len(mem)-1:])
			if !ok || &mapper.out[place.Key][place.Offset] != &mem[len(mem)-1] || place.Size != len(mapper.out[place.Key]) {
				t.Fatalf("block %d is not at %+v", mark, place)
			}
			if err := h.Free(mem); !errors.Is(err, rma.ErrArg) {
				t.Fatalf("freeing an exposed block: %v", err)
			}
			release()
			if first, second := h.Free(mem), h.Free(mem); first != nil || !errors.Is(second, rma.ErrArg) {
				t.Fatalf("freeing twice: %v, then %v", first, second)
			}
			delete(live, mark)
		}
		for _, mark := range rapid.SliceOfN(rapid.ByteRange(1, 12), 0, 40).Draw(t, "blocks") {
			if live[mark] != nil {
				free(mark)
				continue
			}
			n := rapid.SampledFrom(sizes).Draw(t, "size")
			mem, err := h.Alloc(n)
			if err != nil || cap(mem) != n || bytes.Count(mem, []byte{0}) != n {
				t.Fatalf("Alloc(%d) is not that many zeros: %v", n, err)
			}
			copy(mem, bytes.Repeat([]byte{mark}, n))
			live[mark] = mem
		}
		for mark := range byte(13) {
			if live[mark] != nil {
				free(mark)
			}
		}
		if len(mapper.out) > 4 {
			t.Fatalf("an empty heap keeps %d slabs; one for each small size is enough", len(mapper.out))
		}
	})
}
