package auth

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onesided/onesided/rma"
)

// census counts the accepted connections that are open.
type census struct {
	net.Listener
	open, peak atomic.Int32
}

type counted struct {
	net.Conn
	gone func()
}

func (l *census) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.peak.Store(max(l.peak.Load(), l.open.Add(1)))
	return counted{conn, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
}

func (c counted) Close() error {
	c.gone()
	return c.Conn.Close()
}

func serve(t *testing.T) (l *census, admitted chan int, mismatches chan error) {
	l, admitted, mismatches = &census{Listener: listen(t)}, make(chan int, 8), make(chan error, 8)
	var wg sync.WaitGroup
	wg.Go(func() {
		Serve(l, config(0), func(c *Conn) {
			c.Close()
			admitted <- c.Rank
		}, func(err error) { mismatches <- err })
	})
	t.Cleanup(func() {
		l.Close()
		wg.Wait()
		if l.open.Load() != 0 || len(admitted) != 0 || len(mismatches) != 0 {
			t.Errorf("left over: %d open, %d admitted, %d mismatches", l.open.Load(), len(admitted), len(mismatches))
		}
	})
	return l, admitted, mismatches
}

func TestServeOutlastsStrangers(t *testing.T) {
	one := config(1)
	h := newHandshake(nil, &one, 0)
	for name, words := range map[string][]byte{
		"idle":     nil,
		"garbage":  bytes.Repeat([]byte("GET / "), 100),
		"replayed": append(h.mine[:], h.mac("hello", &h.mine)...),
	} {
		t.Run(name, func(t *testing.T) {
			l, admitted, _ := serve(t)
			var strangers []net.Conn
			for range 1000 {
				conn := dial(t, l)
				if _, err := conn.Write(words); err != nil {
					t.Fatal(err)
				}
				strangers = append(strangers, conn)
			}
			if _, err := Client(dial(t, l), one, 0); err != nil {
				t.Fatal(err)
			}
			if rank := <-admitted; rank != 1 {
				t.Errorf("admitted rank %d", rank)
			}
			// Each core may be between freeing a place and closing its connection.
			if peak := l.peak.Load(); peak > 2*maxPending {
				t.Errorf("%d connections were open at once", peak)
			}
			if name == "idle" {
				for _, conn := range strangers {
					if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
						t.Fatalf("a stranger read %d, %v", n, err)
					}
				}
			}
		})
	}
}

func TestServeReportsMismatch(t *testing.T) {
	l, _, mismatches := serve(t)
	one := config(1)
	one.TLS = true
	if _, err := Client(dial(t, l), one, 0); !errors.Is(err, rma.ErrMismatch) {
		t.Errorf("client: %v", err)
	}
	if err := <-mismatches; !errors.Is(err, rma.ErrMismatch) {
		t.Errorf("server: %v", err)
	}
}
