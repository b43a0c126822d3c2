//go:build !linux || portable

package sockets

import (
	"bytes"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

// Socket is a connection with a buffer in each direction, which a goroutine fills or empties. Its methods mean what they do on Linux.
type Socket = *socket

// None is no socket.
var None Socket

const (
	bufferSize = 256 << 10
	// inFlight bounds what the buffers of both ends, and of their kernels, hold. A kernel may double the size that it is asked for.
	inFlight = 8 * bufferSize
)

type socket struct {
	conn    *net.TCPConn
	workers sync.WaitGroup
	room    chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	in, out bytes.Buffer
	inErr   error // follows in
	outErr  error // nothing more is taken
	ending  bool  // Disconnect has set the deadline
	closed  bool
	set     *Set
	id      int
}

// Gather is for SendBoth.
type Gather struct{}

// Tune sets no option here.
func Tune(string, string, syscall.RawConn) error { return nil }

// Detach returns the socket of conn, which is not used until Start.
func Detach(conn net.Conn) (Socket, error) {
	s := &socket{conn: conn.(*net.TCPConn), room: make(chan struct{}, 1)}
	s.changed.L = &s.mu
	return s, conn.SetDeadline(time.Time{})
}

func (s *socket) Start() (owns bool) {
	// If one of these fails, so does the first read.
	_ = errors.Join(s.conn.SetReadBuffer(bufferSize), s.conn.SetWriteBuffer(bufferSize))
	s.workers.Go(s.read)
	s.workers.Go(s.write)
	return true
}

func (s *socket) read() {
	for buf, err := make([]byte, 64<<10), error(nil); err == nil; {
		var n int
		n, err = s.conn.Read(buf)
		s.mu.Lock()
		s.in.Write(buf[:n])
		s.inErr = err
		for s.update(); s.in.Len() >= bufferSize && !s.closed; {
			s.changed.Wait()
		}
		s.mu.Unlock()
	}
}

func (s *socket) write() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for buf := make([]byte, 64<<10); s.out.Len() > 0 || s.outErr == nil; {
		n, _ := s.out.Read(buf)
		if n == 0 {
			s.changed.Wait()
			continue
		}
		s.mu.Unlock()
		signal(s.room)
		_, err := s.conn.Write(buf[:n])
		if s.mu.Lock(); err != nil {
			s.out.Reset()
			s.outErr = err
		}
	}
	_ = s.conn.CloseWrite() // it fails only if the connection has ended
	signal(s.room)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// update tells the set whether the socket is readable. The caller holds mu.
func (s *socket) update() {
	if s.set != nil {
		s.set.mark(s.id, s.in.Len() > 0 || s.inErr != nil)
	}
}

func (s *socket) Receive(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.in.Len() == 0 {
		return 0, s.inErr
	}
	defer s.changed.Broadcast()
	defer s.update()
	return s.in.Read(b)
}

func (s *socket) Send(b []byte, more bool) (int, error) { return s.SendBoth(nil, b, nil, more) }

func (s *socket) SendBoth(_ *Gather, a, b []byte, _ bool) (n int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outErr != nil {
		return 0, s.outErr
	}
	for _, part := range [...][]byte{a, b} {
		part = part[:min(len(part), bufferSize-s.out.Len())]
		s.out.Write(part)
		n += len(part)
	}
	s.changed.Broadcast()
	return n, nil
}

func (s *socket) AwaitRoom(limit time.Duration) bool {
	s.mu.Lock()
	ready := s.out.Len() < bufferSize || s.outErr != nil
	if s.mu.Unlock(); ready || limit == 0 {
		return ready
	}
	select {
	case <-s.room:
		return true
	case <-time.After(limit):
		return false
	}
}

func (s *socket) Unread() int {
	if s == None {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.in.Len()
}

func (s *socket) Ended() bool {
	if s == None {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inErr != nil
}

// Delivered cannot know, so the peer has to close first.
func (s *socket) Delivered() bool { return s == None }

func (*socket) Unacknowledged() int     { return inFlight }
func (*socket) Retransmitting() bool    { return false }
func (*socket) Mute(time.Duration) bool { return false }

func (s *socket) CloseWrite() {
	if s == None {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outErr = net.ErrClosed
	s.changed.Broadcast()
}

// Disconnect leaves the goroutines a moment for what has arrived, and for last words.
func (s *socket) Disconnect() {
	if s.CloseWrite(); s == None {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ending {
		s.ending = true
		_ = s.conn.SetDeadline(time.Now().Add(20 * time.Millisecond)) // it fails only after Close
	}
}

func (s *socket) Close(discard bool) {
	if s == None {
		return
	}
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	if s.Disconnect(); discard {
		_ = s.conn.SetLinger(0) // without it the peer sees the end a little later
		s.conn.Close()
	}
	s.workers.Wait()
	s.conn.Close()
}
