//go:build linux && !portable

package shm

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// An address is a process id, the random part of its abstract socket's name, and its Timeout.
type address [4 + 8 + 8]byte

func (c address) pid() int               { return int(binary.LittleEndian.Uint32(c[:])) }
func (c address) timeout() time.Duration { return time.Duration(binary.LittleEndian.Uint64(c[12:])) }
func (c address) socket() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@onesided-%x", c[4:12])}
}

// processes is the backend of ranks that are processes.
type processes struct {
	*arena
	t         *Transport
	address   address
	listener  *net.UnixListener
	addresses map[int]address // by rank
	pids      map[int]bool

	mu    sync.Mutex
	conns map[*net.UnixConn]bool // nil once hung up
}

// Open opens the transport for a rank that is a process.
func Open(cfg transport.Config) (transport.Shared, error) {
	a, err := openArena(cfg.Rank)
	if err != nil {
		return nil, err
	}
	t := newTransport(cfg)
	n := &processes{
		arena: a, t: t, addresses: map[int]address{}, pids: map[int]bool{},
		conns: map[*net.UnixConn]bool{},
	}
	binary.LittleEndian.PutUint32(n.address[:], uint32(os.Getpid()))
	_, _ = rand.Read(n.address[4:12]) // it never fails
	binary.LittleEndian.PutUint64(n.address[12:], uint64(cfg.Timeout))
	if n.listener, err = net.ListenUnix("unix", n.address.socket()); err != nil {
		a.unmapAll()
		n.free()
		return nil, err
	}
	t.backend, t.inbox = n, inboxAt(a.own.control)
	t.inbox.identity.init()
	return t, nil
}

// Address implements transport.Transport.
func (n *processes) Address() []byte { return n.address[:] }

func (n *processes) start(addresses [][]byte) (time.Duration, error) {
	least := n.address.timeout()
	for rank, c := range addresses {
		if len(c) == 0 {
			continue
		}
		if len(c) != len(address{}) {
			return 0, fmt.Errorf("%w: rank %d's shared-memory address has %d bytes", rma.ErrMismatch, rank, len(c))
		}
		n.addresses[rank], n.pids[address(c).pid()] = address(c), true
		n.t.peers[rank].pid = otherProcess(address(c).pid())
		least = transport.ShorterTimeout(least, address(c).timeout())
	}
	n.t.goWork(n.accept)
	return least, nil
}

func (n *processes) yield() { sys.Yield() }

// accept lets in the job's processes, as the kernel names them, and nobody else.
func (n *processes) accept() {
	unused := func(rank int) bool { return n.t.peers[rank] != nil && !n.t.peers[rank].watched.Load() }
	for l := transport.NewPatientListener(n.listener, &n.t.cfg, n.t, unused); ; {
		accepted, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if conn, ok := accepted.(*net.UnixConn); ok {
			if pid, err := sys.PeerPID(conn); err != nil || !n.pids[pid] || !n.t.goWork(func() { n.monitorAccepted(conn, pid) }) {
				conn.Close()
			}
		}
	}
}

// dial returns nil if the peer no longer listens. No other error is a sign of death.
func (n *processes) dial(p *peer) *net.UnixConn {
	for c := n.addresses[p.rank]; !n.t.closed.Load(); time.Sleep(time.Millisecond) {
		conn, err := net.DialUnix("unix", nil, c.socket())
		if errors.Is(err, unix.ECONNREFUSED) {
			break
		}
		if transport.IsShortage(err) {
			if errors.Is(unix.Kill(c.pid(), 0), unix.ESRCH) { // that takes no descriptor
				break
			}
			p.shortage.Store(&err)
			time.Sleep(10 * time.Millisecond)
		}
		if err == nil {
			if pid, err := sys.PeerPID(conn); err == nil && pid == c.pid() {
				return conn
			}
			conn.Close() // a stranger has taken the name
			break
		}
	}
	return nil
}

// monitor holds a connection for as long as the peer listens. A broken connection alone may mean
// that one end ran out of descriptors; a name that is gone means that the peer has let go of all
// shared memory, since both the kernel and disconnect unmap before they close sockets.
func (n *processes) monitor(p *peer) {
	for pause := time.Duration(0); ; pause = min(2*pause+50*time.Microsecond, time.Second/10) {
		time.Sleep(pause)
		conn := n.dial(p)
		if conn == nil {
			break
		}
		n.hold(conn, n.addresses[p.rank].pid(), nil)
	}
	if !n.t.closed.Load() {
		p.dead.Store(true)
	}
	n.t.lose(p)
}

// monitorAccepted is monitor for a peer that came first.
func (n *processes) monitorAccepted(conn *net.UnixConn, pid int) {
	if p := n.hold(conn, pid, nil); p != nil {
		n.monitor(p)
	}
}

// hold swaps arenas over a connection, sends the notice, and stays until the connection closes or
// brings a notice, which says that the peer has given this rank up. It returns the peer, or nil.
func (n *processes) hold(conn *net.UnixConn, pid int, notice []byte) *peer {
	n.mu.Lock()
	open := n.conns != nil
	if open {
		n.conns[conn] = true
	}
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		delete(n.conns, conn)
		n.mu.Unlock()
		conn.Close()
	}()
	if !open {
		return nil
	}
	p := n.handshake(conn, pid)
	if p == nil {
		return nil
	}
	if len(notice) > 0 {
		_, _ = conn.Write(notice) // a peer that misses it has closed
	}
	if size, _ := conn.Read(make([]byte, 1)); size > 0 {
		n.t.Evict(p.rank, transport.ErrEvicted)
	}
	return p
}

// handshake sends this rank's number and arena, and attaches the peer's.
func (n *processes) handshake(conn *net.UnixConn, pid int) *peer {
	hello := binary.LittleEndian.AppendUint32(nil, uint32(n.t.cfg.Rank))
	_, _, _ = conn.WriteMsgUnix(hello, unix.UnixRights(n.fd), nil) // a failure shows in the read
	control := make([]byte, unix.CmsgSpace(4))
	size, oobSize, flags, _, err := conn.ReadMsgUnix(hello, control)
	if err != nil {
		return nil
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(control[:oobSize]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	defer func() {
		for _, fd := range fds {
			unix.Close(fd)
		}
	}()
	rank := int(binary.LittleEndian.Uint32(hello))
	if c, ok := n.addresses[rank]; !ok || c.pid() != pid || size != len(hello) || len(fds) != 1 && flags&unix.MSG_CTRUNC == 0 {
		return nil
	}
	var f *file
	p := n.t.peers[rank]
	if err = os.NewSyscallError("recvmsg", unix.EMFILE); len(fds) == 1 { // the kernel drops what it has no descriptor for
		f, err = n.adopt(rank, fds[0])
	}
	if err != nil {
		p.shortage.Store(&err)
		return nil
	}
	if f != nil {
		fds = nil
		p.attach(inboxAt(f.control))
	}
	return p
}

// evict kills the peer. Its socket, found alive after the pidfd is open, shows that the process id
// has not passed to another process. A rank of this very process is told instead.
func (n *processes) evict(p *peer, cause error) {
	pid := n.addresses[p.rank].pid()
	if pid == os.Getpid() {
		n.t.lose(p)
		if conn := n.dial(p); conn != nil {
			n.hold(conn, pid, []byte{1})
		}
		return
	}
	if in := p.inbox.Load(); in != nil && in.left.Load() != 0 && !n.outlastsTimeout(p) {
		return
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err == nil {
		defer unix.Close(pidfd)
	}
	conn := n.dial(p)
	if conn == nil {
		return
	}
	conn.Close()
	fmt.Fprintf(os.Stderr, "onesided: rank %d kills rank %d (process %d), which has failed but could still write to shared memory: %v\n",
		n.t.cfg.Rank, p.rank, pid, cause)
	if err != nil || unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) != nil {
		_ = unix.Kill(pid, unix.SIGKILL) // before Linux 5.3, and under some seccomp filters
	}
}

// outlastsTimeout waits for a peer that is closing, and reports whether Timeout passed first.
func (n *processes) outlastsTimeout(p *peer) bool {
	var expired <-chan time.Time
	if n.t.cfg.Timeout > 0 {
		expired = time.After(n.t.cfg.Timeout)
	}
	select {
	case <-p.ended:
		return false
	case <-expired:
		return true
	}
}

func (n *processes) disconnect() {
	n.unmapAll()
	n.listener.Close()
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn := range n.conns {
		conn.Close()
	}
	n.conns = nil
}

// otherProcess returns a peer's process id, or 0 if that is this process: such a peer is not killed when it is evicted.
func otherProcess(pid int) int {
	if pid == os.Getpid() {
		return 0
	}
	return pid
}
