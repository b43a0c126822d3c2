//go:build ib

package ib

import (
	"bytes"
	"errors"
	"flag"
	"log"
	"testing"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

// TestMain keeps the property tests short and fixes their seed, unless the command line says otherwise.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

var pattern = transporttest.Pattern

func check(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// A rig is a job in this process, in which rank 0 reaches memory of rank 1.
type rig struct {
	transporttest.World
	transport.Remote
	origin, target *endpoint
	mem, key       []byte
	release        func()
}

func newRig(t *testing.T, ranks, size int) *rig {
	t.Helper()
	w := transporttest.Open(t, open, ranks).Start()
	// The memory does not begin at a page, so neither does its first chunk.
	r := &rig{World: w, origin: w[0].Transport.(*endpoint), target: w[1].Transport.(*endpoint), mem: make([]byte, size+40)[40:]}
	var err error
	r.key, r.release, err = r.target.Register(r.mem)
	check(t, err)
	r.Remote = r.from(t, 0)
	_, err = r.FetchAdd(0, 0) // connects
	check(t, err)
	return r
}

func (r *rig) from(t *testing.T, rank int) transport.Remote {
	remote, err := r.World[rank].Transport.(*endpoint).Remote(1, r.key)
	check(t, err)
	return remote
}

// count returns by how much f raises each of the origin's counters.
func (r *rig) count(f func()) map[string]int {
	before, rise := r.origin.Counters(), map[string]int{}
	f()
	for i, c := range r.origin.Counters() {
		rise[c.Name] = int(c.Value - before[i].Value)
	}
	return rise
}

// wantCounts checks some of what f adds to the origin's counters.
func (r *rig) wantCounts(t *testing.T, want map[string]int, f func()) {
	t.Helper()
	got := r.count(f)
	for name, n := range want {
		if rise, known := got[name]; !known || rise != n {
			t.Errorf("%s: %d, want %d", name, rise, n)
		}
	}
}

// put puts src and checks that it arrived.
func (r *rig) put(t *testing.T, src []byte, offset int) {
	t.Helper()
	check(t, r.Put(src, uint64(offset)), r.Flush())
	if !bytes.Equal(r.mem[offset:][:len(src)], src) {
		t.Fatalf("a put of %d bytes at %d left other bytes", len(src), offset)
	}
}
