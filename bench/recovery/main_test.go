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
	harnesstest.Lines(t, out, "OwnerDied/killed=holder/transport=shm", "Relocked/killed=holder/transport=shm", "OwnerDied/killed=home/transport=shm", "Relocked/killed=home/transport=shm", "OwnerDied/killed=holder/transport=tcp", "Relocked/killed=holder/transport=tcp", "OwnerDied/killed=home/transport=tcp", "Relocked/killed=home/transport=tcp")
}
