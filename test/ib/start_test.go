//go:build ib && rmadebug

package ib_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/ib"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
	"github.com/onesided/onesided/window"
)

// noDevice is a wrapper that hides the verbs devices.
var noDevice = []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs none /sys/class/infiniband && exec "$@"`, "sh"}

// links prints how rank 0 reaches each rank, or why each rank could not start.
func links() {
	world, err := comm.Init()
	if err != nil {
		fmt.Println(err)
		return
	}
	for peer := 1; peer < world.Size() && world.Rank() == 0; peer++ {
		fmt.Print(world.Transport(peer), " ")
	}
	check(world.Barrier(), world.Close())
}

func TestChoiceOfTransport(t *testing.T) {
	apart := []ranks{{n: 2}, elsewhere(1)}
	for name, c := range map[string]struct {
		env           string
		parts         []ranks
		links, warned string
	}{
		"by itself":      {"", apart, "shm ib", ""},
		"forced":         {forced, apart, "ib ib", ""},
		"no device":      {"", []ranks{{n: 2}, elsewhere(1, noDevice...)}, "shm tcp", ""},
		"port down":      {"RMA_IB_DEVICE=rxe1", apart, "shm tcp", "no port is active on rxe1"},
		"unknown device": {"RMA_IB_DEVICE=mlx9", apart, "shm tcp", "names no device"},
		"low limit":      {"", []ranks{{n: 2}, elsewhere(1, "prlimit", "--memlock=65536")}, "shm tcp", "ulimit -l"},
	} {
		t.Run(name, func(t *testing.T) {
			r := succeed(t, jobtest.Job{Program: "links", Env: strings.Fields(c.env)}, c.parts...)
			warnings := strings.Count(r.Stderr, "\n")
			if strings.TrimSpace(r.Stdout) != c.links || !strings.Contains(r.Stderr, c.warned) || warnings != min(len(c.warned), 1) {
				t.Errorf("got %q and %q; want %q and %q", r.Stdout, r.Stderr, c.links, c.warned)
			}
		})
	}
}

// TestForcedVerbsFailEverywhere gives one rank of two a fault.
func TestForcedVerbsFailEverywhere(t *testing.T) {
	const found = "; found rxe0 (port 1 ACTIVE Ethernet), rxe1 (port 1 DOWN Ethernet)"
	for words, wrapper := range map[string][]string{
		"no verbs device: found none":       noDevice,
		"no port is active on rxe1" + found: {"env", "RMA_IB_DEVICE=rxe1"},
		`"mlx9" names no device` + found:    {"env", "RMA_IB_DEVICE=mlx9"},
		`RMA_IB_QPS="many"`:                 {"env", "RMA_IB_QPS=many"},
		"(ulimit -l) is 64 KiB":             {"prlimit", "--memlock=65536"},
	} {
		r := succeed(t, jobtest.Job{Program: "links", Env: []string{forced}}, ranks{n: 1}, ranks{1, wrapper})
		if strings.Count(r.Stdout, words) != 2 {
			t.Errorf("want %q from both ranks, got:\n%s", words, r.Stdout)
		}
	}
}

func TestRoutableGID(t *testing.T) {
	first, err := os.ReadFile("/sys/class/infiniband/rxe0/ports/1/gids/0")
	if gid, _ := netip.ParseAddr(strings.TrimSpace(string(first))); !gid.IsLinkLocalUnicast() {
		t.Fatalf("GID 0 should be link-local, and is %q, %v", first, err)
	}
	paths, err := ib.Paths("")
	if err != nil || len(paths) != 1 || paths[0].GID.Unmap() != netip.MustParseAddr("192.0.2.1") {
		t.Errorf("the paths are %v, %v", paths, err)
	}
}

func TestDevices(t *testing.T) {
	devices, err := ib.Devices()
	if err != nil || len(devices) != 2 || devices[0].NUMANode != -1 || !slices.Equal(devices[0].Cores, []int{0, 1}) {
		t.Errorf("got %#v, %v; want two devices that are near the whole guest", devices, err)
	}
}

func TestLockedMemoryLimit(t *testing.T) {
	succeed(t, jobtest.Job{Program: "limit", Env: []string{forced}},
		ranks{n: 1}, ranks{1, []string{"prlimit", "--memlock=8388608"}}, ranks{n: 2})
}

// reachTheLimit has one rank with the usual 8 MiB.
func reachTheLimit(world *comm.Comm) {
	const large, words = 12 << 20, "(ulimit -l) is 8192 KiB"
	refused(errOf(window.Allocate[byte](world, large)), rma.ErrNoMemory, words)
	refused(errOf(window.Create(world, make([]byte, large))), rma.ErrNoMemory, words)
	refused(errOf(mutex.Create(world, large/64)), rma.ErrNoMemory, words)

	// What the failures took is free again, and a transfer above the limit still works.
	size := map[int]int{0: large, 1: 4 << 20}[world.Rank()]
	w := must(window.Allocate[byte](world, size))
	check(w.Fence())
	if world.Rank() == 1 {
		var limit unix.Rlimit
		check(unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
		equal("the limit", limit.Cur, 8<<20)
		check(w.Put(slices.Repeat([]byte{7}, large), 0, 0))
	}
	if check(w.Fence()); world.Rank() == 0 {
		equal("the bytes that arrived", bytes.Count(w.Local(), []byte{7}), large)
	}
	check(w.Free())
}
