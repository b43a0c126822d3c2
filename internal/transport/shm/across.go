package shm

import (
	"crypto/rand"
	"time"
	"unsafe"

	"github.com/onesided/onesided/internal/sys"
)

// An identity shows that a process id, and the addresses that its rank publishes, mean the same to the
// kernel. They do not under an emulator, nor once the id has passed to another process.
type identity struct {
	secret    [16]byte
	low, high little // of the address of secret, in its owner
}

func (id *identity) init() {
	_, _ = rand.Read(id.secret[:]) // it never fails
	at := uint64(uintptr(unsafe.Pointer(id)))
	id.low.set(uint32(at))
	id.high.set(uint32(at >> 32))
}

// identityLife is how long a check of an identity holds. The kernel cannot run through its process ids so quickly.
const identityLife = time.Millisecond

// CopyAcross implements transport.Shared.
func (t *Transport) CopyAcross(rank int, write bool, first, second sys.Span) bool {
	p := t.peers[rank]
	in := p.inbox.Load()
	if in == nil || p.pid == 0 || p.opaque.Load() || write && in.sealed.Load() != 0 {
		return false
	}
	if now := sys.Now(); int64(now) >= p.checkedUntil.Load() {
		var secret [len(in.identity.secret)]byte
		at := uint64(in.identity.high.get())<<32 | uint64(in.identity.low.get())
		if !sys.CopyAcross(p.pid, false, sys.Span{Local: secret[:], Remote: at}, sys.Span{}) || secret != in.identity.secret {
			p.opaque.Store(true)
			return false
		}
		p.checkedUntil.Store(int64(now + identityLife))
	}
	return sys.CopyAcross(p.pid, write, first, second)
}
