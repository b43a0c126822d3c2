// Package transporttest checks a transport against the contract of package transport.
//
// [Run] keeps all ranks in the process of the test. [RunProcesses] and [Benchmark] give each a
// process of its own. The rest is for a transport's own tests.
package transporttest

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/onesided/onesided/internal/transport"
)

// Run runs the suite with all ranks in this process. One job is open at a time, and its ranks are
// opened in order, so rank 0 marks a new job. Config.OneHost is set.
func Run(t *testing.T, open transport.Opener) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, transport.Opener)
	}{
		{"Payloads", payloads},
		{"Place", place},
		{"Order", order},
		{"Goroutines", goroutines},
		{"WithoutWait", withoutWait},
		{"Quiet", quiet},
		{"BusyPoll", busyPoll},
		{"LateStart", lateStart},
		{"SlowReceiver", slowReceiver},
		{"Flood", flood},
		{"Leave", leave},
		{"CloseWhileSending", closeWhileSending},
		{"CloseUnstarted", closeUnstarted},
		{"Watch", watch},
		{"Evict", evict},
		{"EvictUnconnected", evictUnconnected},
		{"EvictionFreesSender", evictionFreesSender},
		{"Silence", silence},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, open) })
	}
}

// Pattern returns n bytes that depend on the seed.
func Pattern(seed uint64, n int) []byte {
	source := rand.NewPCG(seed, 0)
	b := make([]byte, 0, n+8)
	for len(b) < n {
		b = binary.LittleEndian.AppendUint64(b, source.Uint64())
	}
	return b[:n]
}

// Sizes returns payload sizes from 0 to limit, dense where transports change their ways.
func Sizes(limit int) (all []int) {
	for n := range 70 {
		all = append(all, n)
	}
	for n := 128; n < limit; n *= 2 {
		all = append(all, n-41, n-40, n-1, n, n+1)
	}
	return append(all, limit-1, limit)
}

// numbered returns a header in which every field depends on i.
func numbered(i int) transport.Header {
	x := uint64(i+1) * 0x9e3779b97f4a7c15
	return transport.Header{
		Kind: uint8(x >> 56), Flags: uint8(x >> 48), Code: uint16(x >> 32),
		Object: uint32(x >> 8), A: uint32(i), B: uint32(x >> 24), X: x, Y: ^x,
	}
}

// connect has a message go each way between two ranks that have none on its way.
func (w World) connect(a, b int) {
	w[a].MustSend(b, transport.Header{}, nil)
	w[b].Next()
	w[b].MustSend(a, transport.Header{}, nil)
	w[a].Next()
}

// background runs f in a goroutine, and returns a function that waits for it.
func background(t *testing.T, what string, f func()) (wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return func() {
		t.Helper()
		Await(t, done, what)
	}
}
