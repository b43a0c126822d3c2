package sys

import (
	"runtime"
	"testing"
)

func TestIdentityIsStable(t *testing.T) {
	first := Identify()
	if second := Identify(); first != second || first == (Identity{}) {
		t.Errorf("got %x, then %x", first, second)
	}
}

func TestAllowedAgreesWithTheRuntime(t *testing.T) {
	cores, err := Allowed()
	if n := cores.Shared(cores); err != nil || n != runtime.NumCPU() {
		t.Errorf("%d cores in %08b, want %d; error %v", n, cores, runtime.NumCPU(), err)
	}
}

func TestSharedTakesSetsOfAnyLength(t *testing.T) {
	short, long := Cores{0b0111}, Cores{0b1110, 0xff}
	if short.Shared(long) != 2 || long.Shared(short) != 2 || long.Shared(nil) != 0 {
		t.Errorf("got %d, %d and %d", short.Shared(long), long.Shared(short), long.Shared(nil))
	}
}
