//go:build ib

package ib

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

func pinned(t *testing.T) int {
	t.Helper()
	bytes, ok := pinnedBytes()
	if !ok {
		t.Fatal("the kernel does not say how much is pinned")
	}
	return int(bytes)
}

// limitLocking sets ulimit -l, and returns a function that lifts it.
func limitLocking(t *testing.T, bytes int) (lift func()) {
	t.Helper()
	var caps [2]unix.CapUserData
	check(t, unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0]))
	if caps[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0 {
		t.Fatal("CAP_IPC_LOCK lifts the limit: run this as an ordinary user, or under setpriv --bounding-set -ipc_lock")
	}
	var old unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &old))
	check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: uint64(bytes), Max: old.Max}))
	lift = func() { check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &old)) }
	t.Cleanup(lift)
	return lift
}

func TestCacheEvictsTheLeastRecentlyUsed(t *testing.T) {
	const size = 256 << 10
	setenv(t, "RMA_IB_CACHE=512K")
	r := newRig(t, 2, size)
	before := pinned(t)
	buffers := [][]byte{pattern(0, size), pattern(1, size), pattern(2, size)}
	for _, step := range []struct{ buffer, hits, evictions int }{{0, 0, 0}, {1, 0, 0}, {0, 1, 0}, {2, 0, 1}, {0, 1, 0}, {1, 0, 1}} {
		want := map[string]int{"cache hits": step.hits, "cache evictions": step.evictions, "zero-copy bytes": size}
		r.wantCounts(t, want, func() { r.put(t, buffers[step.buffer], 0) })
		if more := pinned(t) - before; more > 2*size {
			t.Fatalf("the cache pins %d bytes", more)
		}
	}
	r.wantCounts(t, map[string]int{"cache hits": 1}, func() { r.put(t, buffers[0][999:size/2], 0) })
	runtime.KeepAlive(buffers)
}

func TestTransferLargerThanTheCache(t *testing.T) {
	setenv(t, "RMA_IB_CACHE=256K")
	r := newRig(t, 2, 2<<20)
	before := pinned(t)
	r.put(t, pattern(1, len(r.mem)), 0)
	if more := pinned(t) - before; more > 256<<10 {
		t.Errorf("the cache pins %d bytes", more)
	}
}

// TestCacheOutlivesNoObject gives each buffer's pages back to the kernel, so a stale registration
// would send an earlier buffer's bytes.
func TestCacheOutlivesNoObject(t *testing.T) {
	r := newRig(t, 2, 1<<20)
	for seen, round := map[uint64]bool{}, uint64(0); ; round++ {
		src := pattern(round, len(r.mem))
		r.wantCounts(t, map[string]int{"cache hits": 0, "zero-copy bytes": len(src)}, func() { r.put(t, src, 0) })
		if seen[verbs.Address(src)] {
			return
		}
		seen[verbs.Address(src)] = true
		debug.FreeOSMemory()
	}
}

func TestMappedBuffersAreNeverCached(t *testing.T) {
	r := newRig(t, 2, singleUseSize)
	mem, err := unix.Mmap(-1, 0, len(r.mem), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	check(t, err)
	defer func() { check(t, unix.Munmap(mem)) }()
	before := pinned(t)
	for round := range uint64(3) {
		check(t, unix.Madvise(mem, unix.MADV_DONTNEED)) // the same addresses, other pages
		copy(mem, pattern(round, len(mem)))
		r.wantCounts(t, map[string]int{"cache hits": 0, "zero-copy bytes": len(mem)}, func() { r.put(t, mem, 0) })
	}
	check(t, unix.Mprotect(mem, unix.PROT_READ))
	clear(r.mem)
	r.wantCounts(t, map[string]int{"bounced bytes": len(mem)}, func() { r.put(t, mem, 0) })
	if more := pinned(t) - before; more != 0 {
		t.Errorf("%d bytes stay pinned", more)
	}
}

func TestWindowAsBuffer(t *testing.T) {
	r := newRig(t, 2, 1<<20)
	own := make([]byte, len(r.mem))
	copy(r.mem, pattern(1, len(r.mem)))
	before := pinned(t)
	_, release, err := r.origin.Register(own)
	check(t, err)
	r.wantCounts(t, map[string]int{"cache hits": 1, "cache misses": 0}, func() { check(t, r.Get(own, 0)) })
	release() // waits for the get
	release()
	if check(t, r.Flush()); !bytes.Equal(own, r.mem) || pinned(t) != before {
		t.Errorf("the get was cut short, or %d bytes stay pinned", pinned(t)-before)
	}
}

func TestCloseFreesAll(t *testing.T) {
	before := pinned(t)
	r := newRig(t, 3, 1<<20)
	r.put(t, pattern(1, len(r.mem)), 0)
	for _, rank := range r.World {
		rank.Close(true)
	}
	r.release()
	if more := pinned(t) - before; more != 0 {
		t.Errorf("%d bytes stay pinned", more)
	}
	wantError(t, r.Put(r.mem[:8], 0), rma.ErrRankFailed)
	_, _, err := r.target.Register(r.mem)
	wantError(t, err, rma.ErrClosed)
}

func TestLimitAtOpen(t *testing.T) {
	for _, bytes := range []int{0, 64 << 10} {
		limitLocking(t, bytes)
		transporttest.CheckLeaks(t)
		_, err := open(transporttest.Config(0, 2))
		wantError(t, err, rma.ErrNoMemory, "ulimit -l")
	}
}

func TestLimitAtRegister(t *testing.T) {
	setenv(t, "RMA_IB_CHUNK=256K")
	r := newRig(t, 2, 2<<20)
	before, src := pinned(t), pattern(1, len(r.mem))
	limitLocking(t, before+1<<20)
	_, _, err := r.origin.Register(src)
	if wantError(t, err, rma.ErrNoMemory, "ulimit -l", "2097152 bytes"); pinned(t) != before {
		t.Errorf("%d bytes stay pinned", pinned(t)-before)
	}
	r.wantCounts(t, map[string]int{"bounced bytes": len(src)}, func() { r.put(t, src, 0) })

	// A window takes the cache's share.
	r.wantCounts(t, map[string]int{"bounced bytes": 0}, func() { r.put(t, src[:768<<10], 0) })
	_, _, err = r.origin.Register(make([]byte, 768<<10))
	check(t, err)
	runtime.KeepAlive(src)
}

func TestWindowsLeaveRoomToConnect(t *testing.T) {
	r := newRig(t, 3, 8)
	limitLocking(t, pinned(t)+2<<20)
	var err error
	for err == nil {
		_, _, err = r.origin.Register(make([]byte, 64<<10))
	}
	wantError(t, err, rma.ErrNoMemory)
	if left := int(lockLimit()) - pinned(t); left < r.origin.peerMemory() {
		t.Errorf("only %d bytes are left for the connection to rank 2", left)
	}
}

func TestLimitAtConnect(t *testing.T) {
	w := transporttest.Open(t, open, 2).Start()
	limitLocking(t, pinned(t))
	if w[0].Send(1, transport.Header{}, nil, transport.Wait) {
		t.Error("the message was accepted")
	}
	wantError(t, w[0].Loss(1), nil, "ulimit -l")
	wantError(t, w[1].Loss(0), nil, "ulimit -l")
}
