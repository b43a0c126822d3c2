package ib

import (
	"errors"
	"strings"
	"testing"

	"github.com/onesided/onesided/rma"
)

// setenv sets variables that are given as "NAME=value NAME=value".
func setenv(t *testing.T, variables string) {
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// wantError checks the kind of an error, and some words of it.
func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v with %q", err, kind, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("no %q in: %v", word, err)
		}
	}
}

func TestOptions(t *testing.T) {
	setenv(t, `RMA_IB_DEVICE=mlx5_1 RMA_IB_PORT=2 RMA_IB_GID_INDEX=0 RMA_IB_MTU=1k RMA_IB_QPS=8 RMA_IB_INLINE=0
		RMA_IB_SL=15 RMA_IB_TRAFFIC_CLASS=106 RMA_IB_PKEY_INDEX=3 RMA_IB_ACK_TIMEOUT=14 RMA_IB_ZERO_COPY=2048 RMA_IB_CACHE=1G`)
	t.Setenv("RMA_IB_CHUNK", " 2 MiB ")
	want := options{"mlx5_1", 2, 0, 1024, 8, 0, 15, 106, 3, 14, 2048, 1 << 30, 2 << 20}
	if got, err := readOptions(); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestBadOptionsAreAllNamed(t *testing.T) {
	const bad = `RMA_IB_PORT=0 RMA_IB_GID_INDEX=-1 RMA_IB_MTU=1500 RMA_IB_QPS=9 RMA_IB_INLINE=x RMA_IB_SL=16
		RMA_IB_TRAFFIC_CLASS=256 RMA_IB_PKEY_INDEX=1.5 RMA_IB_ACK_TIMEOUT=0 RMA_IB_ZERO_COPY=8
		RMA_IB_CACHE=9999999999999999G RMA_IB_CHUNK=1KM`
	setenv(t, bad)
	_, err := Paths("")
	for variable := range strings.FieldsSeq(bad) {
		name, value, _ := strings.Cut(variable, "=")
		wantError(t, err, rma.ErrArg, name+`="`+value+`"`)
	}
}
