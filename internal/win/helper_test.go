package win_test

import (
	"runtime"
	"testing"
	"unsafe"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/win"
	"github.com/onesided/onesided/window"
)

// The tests of this package look inside it. Those of its promises are in test/conformance.

// must panics on an error, which fails the rank.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func got[T any](v T, err error) T {
	must(err)
	return v
}

func until(done func() bool) {
	for !done() {
		runtime.Gosched()
	}
}

func ranks(t *testing.T, transport string, n int, body func(*comm.Comm)) {
	t.Helper()
	err := comm.Local(n, func(world *comm.Comm) error { body(world); return nil }, comm.WithTransport(transport))
	if err != nil {
		t.Fatal(err)
	}
}

func onEachTransport(t *testing.T, n int, body func(*testing.T, *comm.Comm)) {
	for _, transport := range []string{"shm", "tcp"} {
		t.Run(transport, func(t *testing.T) { ranks(t, transport, n, func(world *comm.Comm) { body(t, world) }) })
	}
}

// inside returns a window's core. A Window[T] is nothing but its view.
func inside[T any](w *window.Window[T]) *win.Window { return (*win.View)(unsafe.Pointer(w)).Window() }
