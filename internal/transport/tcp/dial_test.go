//go:build linux

package tcp

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/bootstrap/locality"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

func endpointOf(r *transporttest.Rank) *endpoint { return r.Transport.(*endpoint) }

func exchange(t *testing.T, w transporttest.World, a, b int) {
	t.Helper()
	for _, pair := range [][2]int{{a, b}, {b, a}} {
		w[pair[0]].MustSend(pair[1], transport.Header{X: 7}, nil)
		if m := w[pair[1]].Next(); m.From != pair[0] || m.Header.X != 7 {
			t.Fatalf("got %+v", m)
		}
	}
}

func TestOneConnectionForEachPairThatTalks(t *testing.T) {
	const size = 16
	w := transporttest.Open(t, Open, size).Start()
	var all sync.WaitGroup
	for rank := range size - 2 { // both ends dial at once
		all.Go(func() { w[rank].MustSend(rank^1, transport.Header{}, nil) })
	}
	all.Wait()
	for rank, r := range w {
		want := uint64(0)
		if rank < size-2 {
			want = 1
			r.Next()
		}
		if got := endpointOf(r).Counters()[0]; got != (transport.Counter{Name: "connections", Value: want}) {
			t.Errorf("rank %d counts %v, want %d", rank, got, want)
		}
	}
}

// refusing returns an address that the test holds, and does not listen on.
func refusing(t *testing.T) netip.AddrPort {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback()[0].As4()}); err != nil {
		t.Fatal(err)
	}
	name, err := unix.Getsockname(fd)
	if err != nil {
		t.Fatal(err)
	}
	return netip.AddrPortFrom(loopback()[0], uint16(name.(*unix.SockaddrInet4).Port))
}

// mute returns an address that never answers.
func mute(t *testing.T) netip.AddrPort {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return netip.MustParseAddrPort(l.Addr().String())
}

// foreign returns the address of another job's rank, as a private address may be on another host.
func foreign(t *testing.T) netip.AddrPort {
	r := transporttest.OpenRank(t, Open, transporttest.Config(1, 2))
	r.MustStart(make([][]byte, 2))
	return endpointOf(r).address.listeners[0]
}

// startWith starts two ranks, with other listeners in the address of rank 1.
func startWith(w transporttest.World, listeners ...netip.AddrPort) {
	addresses, c := w.Addresses(), endpointOf(w[1]).address
	c.listeners = listeners
	addresses[1] = c.encode()
	for _, r := range w {
		r.MustStart(addresses)
	}
}

var deadEnds = map[string]func(*testing.T) netip.AddrPort{"refusing": refusing, "mute": mute, "foreign": foreign}

func TestUnreachableFirstInterface(t *testing.T) {
	for name, deadEnd := range deadEnds {
		t.Run(name, func(t *testing.T) {
			w := transporttest.Open(t, Open, 2)
			startWith(w, deadEnd(t), deadEnd(t), endpointOf(w[1]).address.listeners[0])
			exchange(t, w, 0, 1)
		})
	}
}

func TestNoReachableInterface(t *testing.T) {
	for name, deadEnd := range deadEnds {
		t.Run(name, func(t *testing.T) {
			w := transporttest.Open(t, Open, 2, func(c *transport.Config) { c.Timeout = 200 * time.Millisecond })
			address := deadEnd(t)
			startWith(w, address)
			if w[0].Send(1, transport.Header{}, nil, transport.Wait) {
				t.Error("Send was accepted")
			}
			if text := w[0].Loss(1).Error(); !strings.Contains(text, "RMA_IFACE") || !strings.Contains(text, address.String()) {
				t.Errorf("the cause is %q", text)
			}
		})
	}
}

func TestRanksThatDisagreeAboutTLS(t *testing.T) {
	w := transporttest.Open(t, Open, 2, func(c *transport.Config) { c.TLS = c.Rank == 1 }).Start()
	w[0].Watch(1)
	if cause := w[0].Loss(1); !errors.Is(cause, rma.ErrMismatch) || !strings.Contains(cause.Error(), "RMA_TLS") {
		t.Errorf("the cause is: %v", cause)
	}
}

func TestChoose(t *testing.T) {
	ip := netip.MustParseAddr
	all := []hostAddress{{"lo", ip("127.0.0.1"), 0}, {"eth0", ip("2001:db8::1"), 0}, {"eth0", ip("192.0.2.1"), 0}, {"ib0", ip("198.51.100.1"), 0}}
	for iface, want := range map[string]string{
		"":                "[192.0.2.1 198.51.100.1 2001:db8::1]",
		"eth0":            "[192.0.2.1 2001:db8::1]",
		"IB0":             "[198.51.100.1]",
		"lo":              "[127.0.0.1]",
		"198.51.100.0/24": "[198.51.100.1]",
	} {
		if got, err := choose(all, iface); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, %v; want %s", iface, got, err, want)
		}
	}
	if got, err := choose(all[:1], ""); err != nil || fmt.Sprint(got) != "[127.0.0.1]" {
		t.Errorf("with only loopback: %v, %v", got, err)
	}
	_, err := choose(all, "eth1")
	if !errors.Is(err, rma.ErrArg) || !strings.Contains(err.Error(), `RMA_IFACE="eth1"`) || !strings.Contains(err.Error(), "ib0") {
		t.Errorf("got %v", err)
	}
}

func TestStartRefusesBadAddresses(t *testing.T) {
	w := transporttest.Open(t, Open, 2)
	if err := w[0].Start(w.Addresses()[:1]); !errors.Is(err, rma.ErrArg) {
		t.Errorf("too few: %v", err)
	}
	if err := w[0].Start([][]byte{nil, {1, 2, 3}}); !errors.Is(err, errAddress) {
		t.Errorf("malformed: %v", err)
	}
}

func TestLargePayloadGoesStraightToItsPlace(t *testing.T) {
	w := transporttest.Open(t, Open, 2)
	window := make([]byte, maxPayload)
	w[1].OnPlace = func(int, transport.Header, int) []byte { return window }
	direct := make(chan bool, 1)
	w[1].OnDeliver = func(_ int, _ transport.Header, payload []byte) {
		// The scratch buffer still begins with the head, or a heartbeat and the head, so no later read went through it.
		head := frame(messageFrame, transport.Header{X: 7}, maxPayload, nil)
		direct <- &payload[0] == &window[0] && bytes.Contains(endpointOf(w[1]).poller.scratch[:2*headSize], head)
	}
	w.Start()
	payload := transporttest.Pattern(1, maxPayload)
	w[0].MustSend(1, transport.Header{X: 7}, payload)
	if !transporttest.Await(t, direct, "the message") || !bytes.Equal(window, payload) {
		t.Error("the payload was staged, or altered")
	}
}

func TestTheFastestDeviceComesFirst(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{"eth0/speed": "1000", "eth0/device": "", "ib0/speed": "100000", "ib0/device": "", "veth/speed": "200000"} {
		name = filepath.Join(root, "class/net", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	var all []hostAddress
	for i, name := range []string{"veth", "eth0", "ib0"} {
		all = append(all, hostAddress{name, netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), locality.Sysfs(root).Speed(name)})
	}
	if got, err := choose(all, ""); err != nil || fmt.Sprint(got) != "[192.0.2.2 192.0.2.1 192.0.2.0]" {
		t.Errorf("got %v, %v", got, err)
	}
}
