//go:build ib

package ib

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

// wantDead checks that every call on the rig's remote fails.
func (r *rig) wantDead(t *testing.T) {
	t.Helper()
	buffer, runs := make([]byte, 8), []transport.Run{{Len: 8}}
	_, add := r.FetchAdd(0, 1)
	_, swap := r.CompareAndSwap(0, 0, 1)
	for _, err := range []error{add, swap, r.Put(buffer, 0), r.Get(buffer, 0), r.PutRuns(buffer, runs), r.GetRuns(buffer, runs), r.Flush()} {
		wantError(t, err, rma.ErrRankFailed)
	}
}

func TestCompletionError(t *testing.T) {
	r := newRig(t, 3, 8)
	r.release()
	_, err := r.FetchAdd(0, 1)
	words := []string{r.origin.path.Device, "world rank 1", "(status "}
	wantError(t, err, rma.ErrRankFailed, words...)
	r.wantDead(t)
	_ = r.World[0].Loss(1)
	_ = r.World[1].Loss(0)
	r.World[0].MustSend(2, transport.Header{}, nil)
	r.World[2].Next()
}

// TestFabricGoesDeaf stops the peer's queue pair, while the side channel still works.
func TestFabricGoesDeaf(t *testing.T) {
	setenv(t, "RMA_IB_ACK_TIMEOUT=14")
	r := newRig(t, 2, 8)
	r.target.inbox.delivering.Lock() // or it would see its receives fail, and say so first
	defer r.target.inbox.delivering.Unlock()
	r.target.links[0].queuePairs[0].pair.Stop()
	r.World[0].MustSend(1, transport.Header{}, nil) // unsignalled, and nobody waits for it
	wantError(t, r.World[0].Loss(1), nil, r.origin.path.Device, "world rank 1", "retry counter exceeded")
}

// TestEvictedRankWritesNothing keeps the news from the rank that is cut off, as if it were stopped.
func TestEvictedRankWritesNothing(t *testing.T) {
	setenv(t, "RMA_IB_ACK_TIMEOUT=14")
	r := newRig(t, 2, 8)
	l := &r.origin.links[1]
	l.mu.Lock()
	r.target.Evict(0, errors.New("unwanted"))
	if pair := r.target.links[0].queuePairs[0].pair; pair != nil {
		t.Error("the queue pair outlives Evict")
	}
	err := r.Put(pattern(1, 8), 0)
	l.queuePairs[0].mu.Lock()
	l.queuePairs[0].post(true)
	l.queuePairs[0].mu.Unlock()
	l.mu.Unlock()
	check(t, err)
	if r.wantDead(t); !bytes.Equal(r.mem, make([]byte, 8)) {
		t.Errorf("the memory is %x", r.mem)
	}
}

func TestLossLetsGoOfBuffers(t *testing.T) {
	r := newRig(t, 2, 4<<20)
	dst := make([]byte, len(r.mem))
	_, release, err := r.origin.Register(dst)
	check(t, err, r.Get(dst, 0))
	r.origin.Evict(1, errors.New("unwanted"))
	r.wantDead(t)
	before := pinned(t)
	if release(); before-pinned(t) < len(dst) {
		t.Error("the buffer stays pinned")
	}
}

func TestOtherSecretGetsNoConnection(t *testing.T) {
	w := transporttest.Open(t, open, 2, func(cfg *transport.Config) {
		cfg.Secret = append(cfg.Secret, byte(cfg.Rank))
	}).Start()
	if w[0].Send(1, transport.Header{}, nil, transport.Wait) {
		t.Error("the message was accepted")
	}
	_ = w[0].Loss(1)
	if w[1].Transport.(*endpoint).links[0].dialed.Load() {
		t.Error("the rank of another job was given an offer")
	}
}

func TestBadAddressesAndKeys(t *testing.T) {
	w := transporttest.Open(t, open, 2)
	e := w[0].Transport.(*endpoint)
	e.cfg.Forced = true
	other := e.address
	other.Ethernet = !other.Ethernet
	wantError(t, e.Start(nil), rma.ErrArg)
	wantError(t, e.Start([][]byte{nil, {1, 2, 3}}), errMalformed, "rank 1")
	wantError(t, e.Start([][]byte{nil, encode(nil, other)}), rma.ErrMismatch, "RMA_IB_DEVICE")

	_, _, err := e.Register(nil)
	wantError(t, err, rma.ErrArg)
	key, _, err := e.Register(make([]byte, 8))
	check(t, err)
	for _, bad := range [][]byte{nil, key[:9], key[:len(key)-1], slices.Replace(slices.Clone(key), 8, 9, 64)} {
		_, err = e.Remote(1, bad)
		wantError(t, err, rma.ErrArg)
	}
}

func TestProbe(t *testing.T) {
	transporttest.CheckLeaks(t)
	setenv(t, "RMA_IB_MTU=512 RMA_IB_INLINE=32 RMA_IB_CHUNK=3M RMA_IB_CACHE=64K")
	paths, err := Paths("")
	check(t, err)
	l, err := paths[0].Probe()
	if err != nil || l.MTU != 512 || l.Inline != 32 || l.Region != 2<<20 || l.Cache != 64<<10 {
		t.Errorf("got %+v, %v", l, err)
	}
	e, err := open(transporttest.Config(0, l.Ranks))
	check(t, err)
	e.Close(true)
	_, err = open(transporttest.Config(0, l.Ranks+1))
	wantError(t, err, rma.ErrUnsupported, "completion queues")
	_, err = Path{Device: "absent"}.Probe()
	wantError(t, err, nil, "libibverbs does not list it")
}
