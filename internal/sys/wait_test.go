package sys

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A lost wake-up makes this hang.
func TestSleepersTakeTurns(t *testing.T) {
	const players, rounds = 3, 200
	var turn atomic.Uint32
	var order []uint32 // guarded by the turn
	var wg sync.WaitGroup
	for player := range uint32(players) {
		wg.Go(func() {
			for mine := player; mine < players*rounds; mine += players {
				for now := turn.Load(); now != mine; now = turn.Load() {
					Sleep(&turn, now, 0)
				}
				order = append(order, mine)
				StoreRelease(&turn, mine+1)
				Fence()
				Wake(&turn)
			}
		})
	}
	wg.Wait()
	for i := range uint32(players * rounds) {
		if order[i] != i {
			t.Fatalf("turn %d went to %d", i, order[i])
		}
	}
}

func TestSleepEndsWithoutAWake(t *testing.T) {
	var word atomic.Uint32
	start := Now()
	Sleep(&word, 1, 0) // the word holds another value
	Sleep(&word, 0, time.Millisecond)
	if end := Now(); end <= start {
		t.Errorf("the clock went from %v to %v", start, end)
	}
}

// Each side stores its flag and loads the other's. With no fence, even x86 lets both miss it.
func TestFenceOrdersAStoreBeforeALoad(t *testing.T) {
	const rounds = 2000
	var flags [2][rounds]atomic.Uint32
	var seen [2][rounds]uint32
	var arrived [2]atomic.Int32
	var wg sync.WaitGroup
	for me := range 2 {
		wg.Go(func() {
			for i := range int32(rounds) {
				arrived[me].Store(i)
				for spins := 0; arrived[1-me].Load() < i && spins < 10000; spins++ {
					Relax()
				}
				StoreRelease(&flags[me][i], 1)
				Fence()
				seen[me][i] = flags[1-me][i].Load()
			}
		})
	}
	wg.Wait()
	for i := range rounds {
		if seen[0][i]+seen[1][i] == 0 {
			t.Fatalf("round %d: neither side saw the other's store", i)
		}
	}
}

func TestBackoffSleepsLateAndBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock counts sleeps only
		var b Backoff
		for turn := range 1000 {
			start := time.Now()
			long := b.Pause()
			slept := time.Since(start)
			if long != (slept > 0) || slept > 5*time.Millisecond || turn == 0 && long || turn == 999 && !long {
				t.Fatalf("turn %d: long %v, slept %v", turn, long, slept)
			}
		}
	})
}
