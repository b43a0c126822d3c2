package transport

// Mapper is a transport whose peers can load and store each other's memory.
type Mapper interface {
	// Allocate returns n > 0 zeroed bytes, aligned to a cache line, that peers can map by the key.
	// The pages are reserved, so that touching them cannot fail.
	Allocate(n int) (mem []byte, key uint64, err error)
	// Share returns a key for memory that Allocate did not make, if peers can map that too.
	Share(mem []byte) (key uint64, ok bool)
	// Release undoes Allocate or Share. Touching mem afterwards never faults.
	Release(mem []byte, key uint64)
	// Map returns the n bytes that the peer knows by key. It may wait for the connection.
	Map(peer int, key uint64, n int) ([]byte, error)
	// Unmap undoes Map. Touching mem afterwards never faults.
	Unmap(mem []byte)
	// Exited reports whether the peer is known to store nothing more. It may be true before Lost.
	Exited(peer int) bool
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
