//go:build linux

package tcp

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"testing"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

// probe opens a connection to a rank's listener.
func probe(t *testing.T, r *transporttest.Rank) net.Conn {
	conn, err := net.Dial("tcp", endpointOf(r).address.listeners[0].String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// awaitDrop returns once the far end has closed or reset the connection.
func awaitDrop(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func mustWrite(t *testing.T, conn net.Conn, data []byte) {
	t.Helper()
	if _, err := conn.Write(data); err != nil {
		t.Fatal(err)
	}
}

// asRank1 returns what rank 1 would prove to rank 0.
func asRank1(w transporttest.World) auth.Config {
	return endpointOf(w[1]).identity(&endpointOf(w[0]).address)
}

// recorder keeps what is written to a connection.
type recorder struct {
	net.Conn
	sent bytes.Buffer
}

func (r *recorder) Write(b []byte) (int, error) { return io.MultiWriter(&r.sent, r.Conn).Write(b) }

func TestStrangersAreDropped(t *testing.T) {
	forged := append(make([]byte, 2*binary.Size(statement{})), frame(messageFrame, transport.Header{X: 666}, 0, nil)...)
	for name, visit := range map[string]func(*testing.T, transporttest.World, net.Conn){
		"garbage": func(t *testing.T, _ transporttest.World, conn net.Conn) {
			mustWrite(t, conn, transporttest.Pattern(1, 4096))
		},
		"frames with no handshake": func(t *testing.T, _ transporttest.World, conn net.Conn) {
			mustWrite(t, conn, bytes.Repeat(forged, 10))
		},
		"wrong secret": func(t *testing.T, w transporttest.World, conn net.Conn) {
			cfg := asRank1(w)
			cfg.Secret = []byte("a guess")
			if _, err := auth.Client(conn, cfg, 0); !errors.Is(err, auth.ErrSecret) {
				t.Errorf("got %v", err)
			}
		},
		"replay": func(t *testing.T, w transporttest.World, conn net.Conn) {
			genuine := &recorder{Conn: probe(t, w[0])}
			if _, err := auth.Client(genuine, asRank1(w), 0); err != nil {
				t.Fatal(err)
			}
			genuine.Close()
			mustWrite(t, conn, append(genuine.sent.Bytes(), forged...))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := transporttest.Open(t, Open, 2).Start()
			conn := probe(t, w[0])
			visit(t, w, conn)
			awaitDrop(conn)
			exchange(t, w, 1, 0)
		})
	}
}

func liveBytes() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc + m.StackInuse)
}

func TestThousandIdleConnections(t *testing.T) {
	w := transporttest.Open(t, Open, 2).Start()
	before := liveBytes()
	idle := make([]net.Conn, 1000)
	for i := range idle {
		idle[i] = probe(t, w[0])
	}
	exchange(t, w, 1, 0)
	if grown := liveBytes() - before; grown > 8<<20 {
		t.Errorf("memory grew by %d bytes", grown)
	}
	for _, conn := range idle {
		awaitDrop(conn)
	}
	exchange(t, w, 1, 0)
}

// impersonate returns a link to rank 0 on which the test speaks for rank 1.
func impersonate(t *testing.T, w transporttest.World) net.Conn {
	conn, err := auth.Client(probe(t, w[0]), asRank1(w), 0)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := say(conn, statement{}); err != nil {
			t.Fatal(err)
		}
		if answer, err := hear(conn); err != nil || answer.Refusal != 0 {
			t.Fatalf("the answer is %v, %v", answer, err)
		}
	}
	keys, err := newCipher(conn.Conn, true)
	if err != nil {
		t.Fatal(err)
	} else if keys == nil {
		return conn
	}
	return sealer{conn.Conn.(*tls.Conn).NetConn(), keys}
}

type sealer struct {
	net.Conn
	keys *cipher
}

func (s sealer) Write(b []byte) (int, error) { return s.Conn.Write(s.keys.seal(nil, b)) }

func TestBadFrameLosesOnlyItsSender(t *testing.T) {
	for name, bad := range map[string][]byte{
		"oversized":             frame(messageFrame, transport.Header{}, maxPayload+1, nil),
		"4 GiB":                 frame(messageFrame, transport.Header{}, -1, nil),
		"unknown kind":          frame(isolatedFrame+1, transport.Header{}, 0, nil),
		"heartbeat with a body": frame(heartbeatFrame, transport.Header{}, 1, []byte{0}),
	} {
		for mode, open := range map[string]transport.Opener{"plain": Open, "TLS": openTLS} {
			t.Run(name+" "+mode, func(t *testing.T) {
				w := transporttest.Open(t, open, 3).Start()
				conn := impersonate(t, w)
				mustWrite(t, conn, append(frame(messageFrame, transport.Header{}, 2, []byte("ok")), bad...))
				if cause := w[0].Loss(1); !errors.Is(cause, errFrame) {
					t.Errorf("the cause is: %v", cause)
				}
				if m := w[0].Next(); string(m.Payload) != "ok" {
					t.Errorf("got %+v", m)
				}
				awaitDrop(conn)
				exchange(t, w, 0, 2)
			})
		}
	}
}

func TestPayloadCutShortIsNotDelivered(t *testing.T) {
	w := transporttest.Open(t, Open, 2)
	w[0].OnPlace = func(_ int, _ transport.Header, n int) []byte { return make([]byte, n) }
	w.Start()
	conn := impersonate(t, w)
	mustWrite(t, conn, frame(messageFrame, transport.Header{}, 1000, make([]byte, 999)))
	w[1].Close(false)
	conn.Close()
	if cause := w[0].Loss(1); !errors.Is(cause, transport.ErrEnded) {
		t.Errorf("the cause is: %v", cause)
	}
	if m, ok := w[0].Take(); ok {
		t.Errorf("%+v was delivered", m.Header)
	}
}
