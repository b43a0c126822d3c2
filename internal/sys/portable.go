//go:build !linux || portable

package sys

import (
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// This is what stands in for Linux's calls on other systems, and under the build tag portable.

// SharedMemory says that processes of one host can map each other's memory.
const SharedMemory = false

// SendDelay is how long a process must live on for what it has sent to leave.
const SendDelay = 50 * time.Millisecond

// Allowed returns the processors that this process may run on.
func Allowed() (Cores, error) {
	cores := make(Cores, (runtime.NumCPU()+7)/8)
	for cpu := range runtime.NumCPU() {
		cores[cpu/8] |= 1 << (cpu % 8)
	}
	return cores, nil
}

// Pin cannot bind a thread here.
func Pin([]int) (undo func(), err error) { return nil, errors.New("that needs Linux") }

// Move leaves the thread where it is.
func Move() {}

// CopyAcross cannot reach another process here.
func CopyAcross(int, bool, Span, Span) bool { return false }

// PeerPID cannot tell who is at the other end of a socket here.
func PeerPID(*net.UnixConn) (int, error) { return 0, errors.ErrUnsupported }

// Yield offers this processor to another goroutine.
func Yield() { runtime.Gosched() }

// sleepers has a channel for each word that somebody sleeps on. All such words are this process's own.
var sleepers struct {
	sync.Mutex
	of map[*atomic.Uint32]*sleep
}

type sleep struct {
	woken chan struct{}
	users int
}

// Sleep blocks while the word holds value, until Wake or, if it is not 0, the timeout. It may return early.
func Sleep(word *atomic.Uint32, value uint32, timeout time.Duration) {
	sleepers.Lock()
	if sleepers.of == nil {
		sleepers.of = map[*atomic.Uint32]*sleep{}
	}
	s := sleepers.of[word]
	if s == nil {
		s = &sleep{woken: make(chan struct{})}
		sleepers.of[word] = s
	}
	s.users++
	sleepers.Unlock()
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	if word.Load() == value {
		select {
		case <-s.woken:
		case <-expired:
		}
	}
	sleepers.Lock()
	defer sleepers.Unlock()
	if s.users--; s.users == 0 && sleepers.of[word] == s {
		delete(sleepers.of, word)
	}
}

// FutexWait is Sleep for a short time.
func FutexWait(word *atomic.Uint32, value uint32, timeout time.Duration) {
	Sleep(word, value, max(timeout, 1))
}

// Wake ends every Sleep on the word.
func Wake(word *atomic.Uint32) {
	sleepers.Lock()
	defer sleepers.Unlock()
	if s := sleepers.of[word]; s != nil {
		close(s.woken)
		delete(sleepers.of, word)
	}
}
