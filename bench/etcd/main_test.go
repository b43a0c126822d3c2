package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/onesided/onesided/bench/internal/harness/harnesstest"
)

func TestMain(m *testing.M) { harnesstest.Main(m, main) }

func TestBadFlags(t *testing.T) {
	harnesstest.Refuses(t, run, map[string]string{"-ranks 0": "-ranks", "-duration 1": "with a unit"})
}

func TestBadServer(t *testing.T) {
	for server, want := range map[string]string{"no-such-server": "etcd-server", "false": "false ended"} {
		if err := run(t.Context(), []string{"-server", server}, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", server, err, want)
		}
	}
}

func TestOnARealServer(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	out, _ := harnesstest.Run(t, run, "-ranks", "1,3", "-duration", "50ms")
	harnesstest.Lines(t, out, "Mutex/lock=etcd/ranks=1", "Mutex/lock=etcd/ranks=3")
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
