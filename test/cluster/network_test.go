//go:build cluster

package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// A host is a network namespace, named by its address. Its link is eth0 inside, and port outside.
type host struct{ address, port string }

var (
	hostA = host{"10.77.0.1", "portA"}
	hostB = host{"10.77.0.2", "portB"}
)

// twoHosts makes hostA and hostB, on a bridge where the test itself is 10.77.0.254. The script
// first, if any, runs on each before it gets eth0, with $1 set to 1 or 2.
func twoHosts(t *testing.T, first string) { makeHosts(t, first, hostA, hostB) }

func makeHosts(t *testing.T, first string, hosts ...host) {
	sh(t, "ip link add lan up type bridge; ip addr add 10.77.0.254/24 dev lan")
	t.Cleanup(func() { sh(t, "ip link del lan") })
	for i, h := range hosts {
		sh(t, "ip netns add %s", h.address)
		t.Cleanup(func() { sh(t, "ip netns del %s", h.address) })
		h.sh(t, fmt.Sprintf("set -- %d; ip link set lo up; %s", i+1, first))
		sh(t, "ip link add %s up master lan type veth peer name eth0 index 100 netns %s", h.port, h.address)
		t.Cleanup(func() { sh(t, "ip link del %s", h.port) })
		h.sh(t, "ip addr add "+h.address+"/24 dev eth0; ip link set eth0 up")
	}
}

// sh runs a script, which holds no single quote, on the host.
func (h host) sh(t *testing.T, script string) string {
	t.Helper()
	return sh(t, "ip netns exec %s sh -ec '%s'", h.address, script)
}

// drop has the host discard, without a word, the packets that match a rule of nftables.
func (h host) drop(t *testing.T, match string) {
	for _, hook := range []string{"prerouting", "postrouting"} {
		h.sh(t, fmt.Sprintf(`nft "add table inet f; add chain inet f %[1]s { type filter hook %[1]s priority 0; }; add rule inet f %[1]s %s drop"`, hook, match))
	}
}

// delay slows both directions of the host's link by a time such as "2+1", in milliseconds with
// jitter. It uses wirefilter, which unlike netem needs nothing of the kernel but tap devices.
func (h host) delay(t *testing.T, ms string) {
	sh(t, `ip link add slow up type bridge; ip link set %s master slow
		ip tuntap add tapA mode tap; ip link set tapA up master slow
		ip tuntap add tapB mode tap; ip link set tapB up master lan`, h.port)
	dir := t.TempDir()
	sh(t, "vde_switch --daemon --hub --tap tapA --sock %[1]s/hub --pidfile %[1]s/pid </dev/null >%[1]s/log 2>&1", dir)
	t.Cleanup(func() { sh(t, "kill $(cat %s/pid); ip link del tapA; ip link del tapB; ip link del slow", dir) })
	start(t, exec.Command("wirefilter", "-v", dir+"/hub:tap://tapB", "-d", ms))
}

// remoteShell returns a program that launchers can use in place of ssh.
func remoteShell(t *testing.T) string {
	const script = `#!/bin/sh
host=$1; shift
exec ip netns exec $host unshare --uts env -i PATH="$PATH" HOME="$HOME" sh -c "hostname host${host##*.}; $*"
`
	path := filepath.Join(t.TempDir(), "remote")
	if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// record starts to capture what crosses the host's link. The result returns all of it so far.
func (h host) record(t *testing.T) func() []byte {
	link, err := net.InterfaceByName(h.port)
	if err != nil {
		t.Fatal(err)
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	all := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 256<<20),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: link.Index}),
	); err != nil {
		t.Fatal(err)
	}
	return func() []byte {
		var wire bytes.Buffer
		for packet := make([]byte, 1<<17); ; {
			n, err := unix.Read(fd, packet)
			if err != nil {
				return wire.Bytes()
			}
			wire.Write(packet[:n])
		}
	}
}
