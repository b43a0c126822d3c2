package bootstrap

import (
	"net"
	"sync/atomic"

	"github.com/onesided/onesided/internal/transport"
)

// counts are a rank's traffic with its launcher, and with other ranks, during start-up. A nil one has none.
type counts struct{ requests, sent, received atomic.Uint64 }

func (c *counts) Counters() []transport.Counter {
	if c == nil {
		return nil
	}
	return []transport.Counter{
		{Name: "start-up writes", Value: c.requests.Load()},
		{Name: "start-up bytes sent", Value: c.sent.Load()},
		{Name: "start-up bytes received", Value: c.received.Load()},
	}
}

func (c *counts) request(sent, received int) {
	c.requests.Add(1)
	c.sent.Add(uint64(sent))
	c.received.Add(uint64(received))
}

type countedConn struct {
	net.Conn
	*counts
}

func (c countedConn) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	c.request(n, 0)
	return n, err
}

func (c countedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.received.Add(uint64(n))
	return n, err
}

type countedListener struct {
	net.Listener
	*counts
}

func (l countedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return countedConn{conn, l.counts}, nil
}
