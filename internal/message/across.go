package message

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/sys"
)

// On one host, the receiver of a long message has the kernel copy it from the sender's buffer. The offer
// says where that is, and where the sender keeps a random stamp until it lets go of the buffer. The copy
// reads the stamp last, and counts only if it is still there.
const (
	sourceSize = 3 * 8
	// A longer copy would hold up the rank's other messages, and is bound by memory anyway.
	longestAcross = 16 << 20
)

var spareSources = sync.Pool{New: func() any { return new([sourceSize]byte) }}

// source stamps a send, and returns the payload of its offer.
func (t *transfer) source(b *[sourceSize]byte) []byte {
	stamp := rand.Uint64() | 1
	t.stamp.Store(stamp)
	binary.LittleEndian.PutUint64(b[0:], datatype.Address(t.buf))
	binary.LittleEndian.PutUint64(b[8:], datatype.Address(datatype.One(&t.stamp)))
	binary.NativeEndian.PutUint64(b[16:], ^stamp) // so that no copy of the offer passes for the stamp
	return b[:]
}

// copyAcross fills a receive from the source of an offer, and reports whether that has worked.
func (m *Matcher) copyAcross(t *transfer, source []byte) bool {
	if len(source) != sourceSize || !m.g.Peer(int(t.peer)).Shared {
		return false
	}
	if !m.g.Node.Progress.Crowded() { // else the sender may have no core to stream with
		t.timing, t.began = m.flow.timing(m.g.World(int(t.peer)), t.size), sys.Now()
		if t.way = t.timing.choose(); t.way == streamed {
			return false
		}
	}
	var stamp [8]byte
	if m.g.Node.Shared.CopyAcross(m.g.World(int(t.peer)), false,
		sys.Span{Local: t.buf[:t.size], Remote: binary.LittleEndian.Uint64(source)},
		sys.Span{Local: stamp[:], Remote: binary.LittleEndian.Uint64(source[8:])},
	) && binary.NativeEndian.Uint64(stamp[:]) == ^binary.NativeEndian.Uint64(source[16:]) {
		return true
	}
	t.timing = nil
	return false
}

// The two ways of a long message on one host. Between cores that share a cache, the two copies through the
// inbox overlap, and take half as long as the kernel's one. Between others they take twice as long. A virtual
// machine cannot tell which it has, and that may change, so the receiver times both.
const (
	across = iota
	streamed

	retryPeriod = 32 // one message in so many takes the way that was slower
)

// A timing is what the two ways have lately cost, for one peer and one range of sizes.
type timing struct {
	count atomic.Uint32
	cost  [2]atomic.Uint32 // nanoseconds for 64 KiB
}

// timings has a timing for each factor of 4 in size.
type timings [6]timing

func (f *FlowControl) timing(world, size int) *timing {
	all := &f.credits[world].timings
	if all.Load() == nil {
		all.CompareAndSwap(nil, new(timings))
	}
	return &all.Load()[min(bits.Len(uint(size>>16))/2, len(timings{})-1)]
}

func (c *timing) choose() (way uint8) {
	if c.cost[streamed].Load() < c.cost[across].Load() {
		way = streamed
	}
	if c.count.Add(1)%retryPeriod == 0 {
		way ^= 1
	}
	return way
}

// record believes a low cost at once, and a high one slowly: a rank may have lost its core meanwhile.
func (c *timing) record(way uint8, size int, took time.Duration) {
	cost, old := uint32(min(took<<16/time.Duration(size), time.Second)), c.cost[way].Load()
	if old != 0 {
		cost = min(cost, old+old/4+1)
	}
	c.cost[way].Store(cost)
}
