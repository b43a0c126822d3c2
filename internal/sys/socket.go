//go:build linux && !portable

package sys

import (
	"cmp"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// PeerPID returns the process at the other end of a socket. It is an error if that is another user's.
func PeerPID(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	closed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := cmp.Or(closed, err); err != nil {
		return 0, err
	}
	if peer.Uid != uint32(os.Geteuid()) {
		return 0, fmt.Errorf("the socket belongs to user %d", peer.Uid)
	}
	return int(peer.Pid), nil
}
