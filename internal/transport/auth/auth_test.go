package auth

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/rma"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func config(rank int) Config {
	return Config{Secret: []byte("the secret of this job"), Purpose: "test", Rank: rank, Size: 4, Arch: arch.Local()}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func dial(t *testing.T, l net.Listener) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// tap records what is written to a connection.
type tap struct {
	net.Conn
	sent bytes.Buffer
}

func (c *tap) Write(b []byte) (int, error) {
	c.sent.Write(b)
	return c.Conn.Write(b)
}

func pair(t *testing.T) (client, server *tap) {
	t.Helper()
	l := listen(t)
	client = &tap{Conn: dial(t, l)}
	conn, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return client, &tap{Conn: conn}
}

type outcome struct {
	conn *Conn
	err  error
}

func shake(client *handshake, server net.Conn, cfg Config) (c, s outcome) {
	var wg sync.WaitGroup
	wg.Go(func() { s.conn, s.err = accept(server, cfg) })
	c.conn, c.err = client.client(0)
	wg.Wait()
	return c, s
}

func TestProof(t *testing.T) {
	for _, encrypt := range []bool{false, true} {
		a, b := pair(t)
		one, zero := config(1), config(0)
		one.TLS, zero.TLS = encrypt, encrypt
		one.Arch ^= arch.BigEndian
		c, s := shake(newHandshake(a, &one, 0), b, zero)
		if c.err != nil || s.err != nil {
			t.Fatal(c.err, s.err)
		}
		if c.conn.Rank != 0 || c.conn.Arch != zero.Arch || s.conn.Rank != 1 || s.conn.Arch != one.Arch {
			t.Errorf("client sees %+v, server sees %+v", c.conn, s.conn)
		}
		text := []byte("a message after the handshake")
		if _, err := c.conn.Write(text); err != nil {
			t.Fatal(err)
		}
		got := make([]byte, len(text))
		if _, err := io.ReadFull(s.conn, got); err != nil || !bytes.Equal(got, text) {
			t.Errorf("read %q, %v", got, err)
		}
		if bytes.Contains(a.sent.Bytes(), text) == encrypt {
			t.Errorf("TLS is %v, and so is whether the message can be read on the wire", encrypt)
		}
		if bytes.Contains(append(a.sent.Bytes(), b.sent.Bytes()...), one.Secret) {
			t.Error("the secret is on the wire")
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct {
		name     string
		server   func(*Config)
		greeting func(*greeting)
		want     error
		words    []string
	}{
		{name: "secret", server: func(c *Config) { c.Secret = []byte("another") }, want: ErrSecret},
		{name: "purpose", server: func(c *Config) { c.Purpose = "another" }, want: ErrSecret},
		{name: "rank", server: func(c *Config) { c.Rank = 2 }, want: ErrWrongRank, words: []string{"rank 2, not 0"}},
		{name: "size", server: func(c *Config) { c.Size = 5 }, want: rma.ErrMismatch, words: []string{"1 of 4", "0 of 5"}},
		{name: "TLS", server: func(c *Config) { c.TLS = true }, want: rma.ErrMismatch, words: []string{"RMA_TLS=0", "RMA_TLS=1"}},
		{name: "version", greeting: func(g *greeting) { g[atVersion] = 99 }, want: rma.ErrMismatch, words: []string{"version 99,", fmt.Sprint("version ", Version, ",")}},
		{name: "word", greeting: func(g *greeting) { clear(g[atArch:atRank]) }, want: rma.ErrMismatch, words: []string{"architecture word"}},
		{name: "rank beyond size", greeting: func(g *greeting) { g[atRank] = 4 }, want: rma.ErrMismatch, words: []string{"rank 4 of 4"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			a, b := pair(t)
			one, zero := config(1), config(0)
			h := newHandshake(a, &one, 0)
			if tc.server != nil {
				tc.server(&zero)
			} else {
				tc.greeting(&h.mine)
			}
			c, s := shake(h, b, zero)
			for _, err := range []error{c.err, s.err} {
				if !errors.Is(err, tc.want) {
					t.Fatalf("got %v, want %v", err, tc.want)
				}
				for _, word := range tc.words {
					if !strings.Contains(err.Error(), word) {
						t.Errorf("%q lacks %q", err, word)
					}
				}
			}
		})
	}
}

func TestUnexpectedArchitecture(t *testing.T) {
	a, b := pair(t)
	one, zero := config(1), config(0)
	zero.PeerArch = []arch.Descriptor{zero.Arch, zero.Arch ^ arch.Long64, zero.Arch, zero.Arch}
	if _, s := shake(newHandshake(a, &one, 0), b, zero); !errors.Is(s.err, rma.ErrMismatch) {
		t.Errorf("got %v", s.err)
	}
}

func TestReplayAndReflection(t *testing.T) {
	a, b := pair(t)
	one := config(1)
	if c, s := shake(newHandshake(a, &one, 0), b, config(0)); c.err != nil || s.err != nil {
		t.Fatal(c.err, s.err)
	}
	asServer := func(c net.Conn) (*Conn, error) { return accept(c, config(0)) }
	asClient := func(c net.Conn) (*Conn, error) { return Client(c, one, 0) }
	for _, tc := range []struct {
		name   string
		victim func(net.Conn) (*Conn, error)
		replay []byte
	}{
		{"client's words to a server", asServer, a.sent.Bytes()},
		{"server's words to a server", asServer, b.sent.Bytes()},
		{"server's words to a client", asClient, b.sent.Bytes()},
		{"a client's own words", asClient, nil},
	} {
		near, far := pair(t)
		var wg sync.WaitGroup
		wg.Go(func() {
			source := io.Reader(bytes.NewReader(tc.replay))
			if tc.replay == nil {
				source = io.LimitReader(far, messageSize)
			}
			if _, err := io.Copy(far, source); err != nil {
				t.Error(err)
			}
		})
		if _, err := tc.victim(near); !errors.Is(err, ErrSecret) {
			t.Errorf("%s: got %v", tc.name, err)
		}
		wg.Wait()
	}
}

func TestTLSIsTiedToTheSecret(t *testing.T) {
	a, b := pair(t)
	one, zero := config(1), config(0)
	zero.Secret = []byte("another")
	client, server := newHandshake(a, &one, 0), newHandshake(b, &zero, 0)
	client.theirs, server.theirs = server.mine, client.mine
	var wg sync.WaitGroup
	wg.Go(func() {
		if _, err := server.encrypt(false); err == nil {
			t.Error("the server finished")
		}
	})
	if _, err := client.encrypt(true); !errors.Is(err, ErrSecret) {
		t.Errorf("got %v", err)
	}
	wg.Wait()
}

// accept runs the accepting end's handshake, as Serve does for each connection.
func accept(conn net.Conn, cfg Config) (*Conn, error) {
	h := newHandshake(conn, &cfg, cfg.Rank)
	if err := h.readHello(); err != nil {
		return nil, err
	}
	return h.challenge()
}
