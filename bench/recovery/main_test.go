package main

import (
	"testing"

	"github.com/onesided/onesided/bench/internal/harness/harnesstest"
)

func TestMain(m *testing.M) { harnesstest.Main(m, main) }

func TestBadFlags(t *testing.T) {
	harnesstest.Refuses(t, run, map[string]string{"-transport udp": "shm, tcp, ib", "-trials 0": "-trials", "-settle soon": "with a unit"})
}

func TestKillsOnBothTransports(t *testing.T) {
	out, _ := harnesstest.Run(t, run, "-trials", "1", "-settle", "1ms")
	harnesstest.Lines(t, out, "OwnerDied/transport=shm", "Recovered/transport=shm", "OwnerDied/transport=tcp", "Recovered/transport=tcp")
}
