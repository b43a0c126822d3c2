//go:build ib && standin

package ib

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/onesided/onesided/ib/internal/verbs"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/bootstrap/locality"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

// These tests need testdata/standin.c in LD_PRELOAD; make test-fabrics runs them.

// MakeUpCards lists a card for each of the descriptions, which change or add its files. It returns the sysfs.
func MakeUpCards(t *testing.T, cards ...map[string]string) locality.Sysfs {
	real := sysfs
	t.Cleanup(func() { sysfs = real })
	sysfs = locality.Sysfs(t.TempDir())
	t.Setenv("STANDIN", string(sysfs))
	for i, changes := range cards {
		files := map[string]string{
			"ports/1/state": "4: ACTIVE", "ports/1/link_layer": "InfiniBand", "ports/1/gids/0": fmt.Sprint("fe80::", i+1), "ports/1/pkeys/0": "0xffff",
		}
		maps.Copy(files, changes)
		for name, text := range files {
			check(t, os.MkdirAll(filepath.Dir(cardFile(i, name)), 0o700), os.WriteFile(cardFile(i, name), []byte(text), 0o600))
		}
		check(t, unix.Mkfifo(cardFile(i, "events"), 0o600))
	}
	return sysfs
}

func cardFile(card int, name string) string {
	return sysfs.Path("class/infiniband", fmt.Sprint("card", card), name)
}

func cardNumber(t *testing.T, card int, name string) (n int) {
	text, err := os.ReadFile(cardFile(card, name))
	_, bad := fmt.Sscan(string(text), &n)
	check(t, err, bad)
	return n
}

func inject(t *testing.T, card int, event int32) {
	check(t, os.WriteFile(cardFile(card, "events"), binary.NativeEndian.AppendUint32(nil, uint32(event)), 0))
}

// onOwnCards opens each rank on the card of its number.
func onOwnCards(t *testing.T) transport.Opener {
	return func(cfg transport.Config) (transport.Transport, error) {
		t.Setenv("RMA_IB_DEVICE", fmt.Sprint("card", cfg.Rank%4))
		return open(cfg)
	}
}

// onCards is a rig of a rank on each card, before any connection.
func onCards(t *testing.T, option func(*transport.Config), cards ...map[string]string) *rig {
	MakeUpCards(t, cards...)
	w := transporttest.Open(t, onOwnCards(t), len(cards), option).Start()
	r := &rig{World: w, origin: w[0].Transport.(*endpoint), target: w[1].Transport.(*endpoint), mem: make([]byte, 1<<20)}
	var err error
	r.key, r.release, err = r.target.Register(r.mem)
	check(t, err)
	r.Remote = r.from(t, 0)
	return r
}

func within(timeout time.Duration) func(*transport.Config) {
	return func(cfg *transport.Config) { cfg.Timeout = timeout }
}

func forced(cfg *transport.Config) { cfg.Forced = true }

func TestStandInKeepsTheContract(t *testing.T) {
	for name, card := range map[string]map[string]string{"verbs": nil, "relayed": {"unrouted": "1"}} {
		t.Run(name, func(t *testing.T) {
			MakeUpCards(t, card)
			transporttest.Run(t, open)
		})
	}
}

func TestStandInCardFails(t *testing.T) {
	for words, event := range map[string]int32{
		verbs.DeviceFatal.String(): int32(verbs.DeviceFatal), verbs.QueueError.String(): int32(verbs.QueueError),
		"down for RMA_TIMEOUT": int32(verbs.PortDown), "ibv_poll_cq": -1,
	} {
		t.Run(words, func(t *testing.T) {
			r := onCards(t, within(2*time.Second), nil, nil, nil)
			r.put(t, pattern(1, 8), 0)
			inject(t, 0, event)
			wantError(t, r.World[0].Loss(1), transport.ErrIsolated, "card0", words)
			wantError(t, r.World[1].Loss(0), transport.ErrPeerIsolated)
			r.wantDead(t)
			r.World[1].MustSend(2, transport.Header{}, nil)
			r.World[2].Next()
		})
	}
}

func TestStandInPortComesBack(t *testing.T) {
	r := onCards(t, within(time.Second), nil, nil)
	inject(t, 0, int32(verbs.PortDown))
	inject(t, 0, int32(verbs.PortActive))
	time.Sleep(1200 * time.Millisecond)
	r.put(t, pattern(1, 8), 0)
}

func TestStandInPairsWithoutAPathFallBack(t *testing.T) {
	for name, card := range map[string]map[string]string{
		"another fabric":      {"fabric": "1"},
		"another prefix":      {"fabric": "1", "ports/1/gids/0": "fec0::1"},
		"no route":            {"unrouted": "1"},
		"RoCE":                {"ports/1/link_layer": "Ethernet"},
		"no common partition": {"ports/1/pkeys/0": "0x8001"},
	} {
		t.Run(name, func(t *testing.T) {
			r := onCards(t, within(30*time.Second), card, nil, nil)
			var adders sync.WaitGroup
			for _, remote := range []transport.Remote{r.Remote, r.from(t, 1), r.from(t, 2)} {
				adders.Go(func() {
					for range 200 {
						if _, err := remote.FetchAdd(0, 1); err != nil {
							t.Error(err)
						}
					}
				})
			}
			adders.Wait()
			if sum, err := r.CompareAndSwap(0, 600, 0); sum != 600 || !r.origin.links[1].relay.active.Load() || !r.target.links[2].isUp.Load() {
				t.Fatalf("the sum is %d (%v), or the wrong links are relayed", sum, err)
			}
			data, back := pattern(1, 700_000), make([]byte, 700_000)
			r.put(t, data, 9)
			check(t, r.GetRuns(back, []transport.Run{{Len: 5, Remote: 9}, {Local: 5, Len: len(back) - 5, Remote: 14}}), r.Flush())
			r.World[1].MustSend(0, transport.Header{X: 7}, data[:maxPayload])
			if m := r.World[0].Next(); m.Header.X != 7 || !bytes.Equal(m.Payload, data[:maxPayload]) || !bytes.Equal(back, data) {
				t.Error("the data differs")
			}
			r.target.Evict(0, nil)
			_ = r.World[0].Loss(1)
			r.wantDead(t)
		})
	}
}

func TestStandInNoRelayedAtomicLandsAfterALoss(t *testing.T) {
	r := onCards(t, within(time.Minute), map[string]string{"unrouted": "1"}, nil)
	r.put(t, make([]byte, 8), 0)
	own := r.target.links[1].queuePairs[0]
	own.mu.Lock()
	go func() { _, _ = r.FetchAdd(0, 5) }()
	time.Sleep(20 * time.Millisecond)
	r.target.Evict(0, nil)
	time.AfterFunc(50*time.Millisecond, own.mu.Unlock)
	_ = r.World[1].Loss(0)
	atLoss := r.mem[0]
	if time.Sleep(100 * time.Millisecond); r.mem[0] != atLoss {
		t.Error("the word has changed since")
	}
}

func TestStandInForcedVerbsDoNotFallBack(t *testing.T) {
	_, err := onCards(t, forced, map[string]string{"unrouted": "1"}, nil).FetchAdd(0, 1)
	wantError(t, err, rma.ErrRankFailed, "RMA_IB_GID_INDEX")
}

func TestStandInPortsThatNeedMore(t *testing.T) {
	for name, cards := range map[string][]map[string]string{
		"the global header": {nil, {"grh": "1"}},
		"a partition": {
			{"ports/1/pkeys/0": "0x7fff", "ports/1/pkeys/1": "0x8005", "ports/1/pkeys/2": "0x8002", "ports/1/pkeys/3": "0x8003"},
			{"ports/1/pkeys/0": "0x7fff", "ports/1/pkeys/1": "0x0000", "ports/1/pkeys/2": "0x8003", "ports/1/pkeys/3": "0x8002"},
		},
	} {
		t.Run(name, func(t *testing.T) { onCards(t, forced, cards...).put(t, pattern(1, 8), 0) })
	}
}

func TestStandInRetriesLastTheTimeout(t *testing.T) {
	for _, timeout := range []time.Duration{time.Second, time.Minute, time.Hour} {
		t.Run(timeout.String(), func(t *testing.T) {
			onCards(t, within(timeout), nil, nil)
			if lasts := 7 * 4096 * time.Nanosecond << cardNumber(t, 0, "timeout"); lasts < timeout || lasts >= 2*timeout {
				t.Errorf("they last %v", lasts)
			}
		})
	}
}

func TestStandInQueuesOf256RanksFitTheUsualLimit(t *testing.T) {
	const usual = 8 << 20
	var limit unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit), unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: min(usual, limit.Max), Max: limit.Max}))
	defer func() { check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)) }()
	MakeUpCards(t, nil)
	transporttest.OpenRank(t, open, transporttest.Config(0, 256))
	if locked := cardNumber(t, 0, "locked"); locked > usual/3 {
		t.Errorf("%d bytes are locked", locked)
	}
}

func TestStandInDeadBuffersAreUnpinned(t *testing.T) {
	r := onCards(t, forced, nil, nil)
	r.put(t, pattern(1, 8), 0)
	before, src := cardNumber(t, 0, "locked"), pattern(2, 100_000)
	if r.put(t, src, 0); cardNumber(t, 0, "locked") == before {
		t.Fatal("the buffer was not registered")
	}
	runtime.KeepAlive(src)
	for start := time.Now(); cardNumber(t, 0, "locked") != before; runtime.GC() {
		if time.Since(start) > time.Minute {
			t.Fatal("it stays pinned")
		}
	}
}
