package tcp

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

// stream is a connection as crypto/tls sees it: a net.Conn during the handshake, and a cipher's
// non-blocking ends from then on.
type stream struct {
	net.Conn
	cipher *cipher
}

// streamOf returns the stream that conn is, or encrypts.
func streamOf(conn net.Conn) *stream {
	if encrypted, ok := conn.(*tls.Conn); ok {
		conn = encrypted.NetConn()
	}
	return conn.(*stream)
}

func (s *stream) Read(b []byte) (int, error) {
	if s.cipher == nil {
		return s.Conn.Read(b)
	}
	return s.cipher.fetch(b)
}

func (s *stream) Write(b []byte) (int, error) {
	if s.cipher == nil {
		return s.Conn.Write(b)
	}
	return s.cipher.collect(b)
}

// cipher drives a tls.Conn without ever blocking it. Reads may fail and be repeated. A write may
// not, so records are collected in memory, and sent as a plain frame would be.
type cipher struct {
	conn      *tls.Conn
	socket    socket
	allowance int  // bytes that may still be fetched; guarded by the poller's lock
	drained   bool // conn holds no whole record; guarded likewise

	mu      sync.Mutex // a reader writes too, to send an alert
	records []byte     // nil outside seal
}

// sealedSize bounds the records for n bytes, written in two parts.
func sealedSize(n int) int {
	const record, overhead = 16 << 10, 22
	return n + (n/record+2)*overhead
}

// seal appends to dst the records that carry head and body.
func (c *cipher) seal(dst, head, body []byte) ([]byte, error) {
	c.swap(dst)
	_, err := c.conn.Write(head)
	if err == nil && len(body) > 0 {
		_, err = c.conn.Write(body)
	}
	return c.swap(nil), err
}

func (c *cipher) swap(records []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records, records = records, c.records
	return records
}

func (c *cipher) collect(record []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.records == nil {
		return 0, net.ErrClosed
	}
	c.records = append(c.records, record...)
	return len(record), nil
}

// open decrypts into b. It returns 0 and no error once no whole record is at hand.
func (c *cipher) open(b []byte) (int, error) {
	// crypto/tls allocates for every read that reaches the socket, so idle polls stay out of it.
	if c.drained && (c.allowance <= 0 || c.socket.idle()) {
		return 0, nil
	}
	n, err := c.conn.Read(b)
	if c.drained = n == 0; n > 0 || errors.Is(err, unix.EAGAIN) {
		return n, nil // any other error comes again
	}
	return 0, err
}

// fetch reads ciphertext. EAGAIN is temporary, so crypto/tls keeps the part of a record that it has.
func (c *cipher) fetch(b []byte) (int, error) {
	if c.allowance <= 0 {
		return 0, unix.EAGAIN
	}
	n, err := c.socket.receive(b)
	if c.allowance -= n; n < len(b) {
		c.allowance = 0
	}
	if n == 0 && err == nil {
		err = unix.EAGAIN
	}
	return n, err
}
