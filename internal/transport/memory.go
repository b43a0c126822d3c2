package transport

import (
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// Shared is the transport between ranks that can load and store each other's memory. Every rank has
// one, if only to reach itself.
type Shared interface {
	Transport
	Mapper
	// SetCrowded sets Config.Crowded before Start. Ranks learn it together with each other's addresses.
	SetCrowded(crowded bool)
	// Inject is Send of a Quiet message, but gives up if anything is in the way.
	Inject(peer int, h Packed, payload []byte) bool
	// Peek spins until a message has arrived, at most so many times; on a crowded host, only while the peer
	// is Running. If the oldest is from the peer, Peek returns it, and nothing is delivered until the caller
	// calls Consume. Otherwise h is nil.
	Peek(peer, spins int) (h *Header, payload []byte)
	// Consume ends a Peek. Unless taken, the message stays for Receiver.Deliver.
	Consume(taken bool)
	// Yielding says whether this rank is offering its core to other threads.
	Yielding(on bool)
	// Running guesses whether a peer is on a core: it is not yielding, and nobody there sleeps.
	Running(peer int) bool
	// FutexWait lets the goroutine that busy-polls sleep in the kernel, until a message that is not
	// Quiet, FutexWake or the timeout. Once those can no longer be missed it looks at news, and does
	// not sleep if that differs from seen.
	FutexWait(timeout time.Duration, news *atomic.Uint32, seen uint32)
	FutexWake()
	// Urge wakes the peers whose doorbell a Send has left alone, if their messages still lie unread. A
	// waiter calls it when an answer is overdue.
	Urge()

	// CopyAcross is sys.CopyAcross with a peer, whose CPU it does not need. After false, which may follow a
	// part of the copy, the caller uses messages. It never waits for a connection.
	CopyAcross(peer int, write bool, first, second sys.Span) bool
}

// Mapper allocates memory that peers can map, and maps theirs. Memory that was released or unmapped
// never faults, and its addresses are used again as late as the address space allows.
type Mapper interface {
	// Allocate returns n > 0 zeroed bytes, aligned to 16 bytes, and to a cache line if they fill one.
	// The pages are reserved, so that touching them cannot fail.
	Allocate(n int) ([]byte, error)
	// AllocateSparse is Allocate that may leave the pages to Reserve.
	AllocateSparse(n int) ([]byte, error)
	// Reserve takes the pages of some of this rank's memory, or of a peer's, from this rank's NUMA node.
	Reserve(mem []byte) error
	// Release undoes either allocation.
	Release(mem []byte)
	// Export returns where peers can map mem, until release is called. If they cannot, at is zero.
	Export(mem []byte) (at Location, release func())
	// Map returns n > 0 bytes that a peer has exported. It may wait for the connection.
	Map(peer int, at Location, n int) ([]byte, error)
	// Unmap undoes Map. With soon, the caller expects to map the same memory again.
	Unmap(mem []byte, soon bool)
	// Discard gives n bytes of a lost peer's memory back to the system, once no survivor uses them.
	Discard(peer int, at Location, n uint64)
	// Stripes returns the StripeBytes that are shared by all who map mem, and mem's position in the
	// memory that they guard. For memory that no other process can map, table is nil.
	Stripes(mem []byte) (table []byte, position uint64)
	// Exited reports whether the peer is known to store nothing more. It may be true before Lost.
	Exited(peer int) bool
}

// StripeBytes is the size of a rank's table of locks for accumulating calls.
const StripeBytes = 80 << 10

// Location says where some memory lies in its owner's chunks, which are the units of mapping.
type Location struct {
	Chunk, ChunkSize uint64 // ChunkSize is 0 if peers cannot map the memory
	Offset           uint64 // in the chunk
}

// RDMA is a transport whose device reaches a peer's registered memory.
type RDMA interface {
	// Register opens mem, which is not empty, to the job's ranks until release is called. Running
	// out of lockable memory is rma.ErrNoMemory.
	Register(mem []byte) (key []byte, release func(), err error)
	// Remote returns the memory that a peer, or this rank itself, registered as key. It makes no
	// connection.
	Remote(peer int, key []byte) (Remote, error)
}

// Remote is a peer's registered memory. The caller checks ranges. Operations are ordered neither
// against each other nor against messages. An error means that the peer is lost: it comes only
// once the device has let go of the caller's buffers, and Lost follows or came already.
type Remote interface {
	// Put and Get start a transfer. The buffer is the transport's until Flush returns.
	Put(src []byte, offset uint64) error
	Get(dst []byte, offset uint64) error
	// PutRuns and GetRuns do so for many pieces of one buffer, with gather lists where they help.
	PutRuns(src []byte, runs []Run) error
	GetRuns(dst []byte, runs []Run) error
	// Flush returns once the transfers that were started before it are complete at both ends.
	Flush() error
	// CompareAndSwap and FetchAdd act on 8 aligned bytes, and return what was there. They are atomic
	// against each other, from any rank, and complete on return.
	CompareAndSwap(offset, old, new uint64) (uint64, error)
	FetchAdd(offset, delta uint64) (uint64, error)
}

// Run is one contiguous piece of a transfer, in bytes.
type Run struct {
	Local  int // offset in the caller's buffer
	Len    int
	Remote uint64 // offset in the peer's memory
}
