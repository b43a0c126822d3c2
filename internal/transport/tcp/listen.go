package tcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/onesided/onesided/internal/bootstrap/locality"
	"github.com/onesided/onesided/internal/sys/sockets"
	"github.com/onesided/onesided/rma"
)

const maxAddresses = 8

// hostAddress is an address of an interface that is up.
type hostAddress struct {
	iface string
	ip    netip.Addr
	speed int // in Mbit/s; 0 if unknown
}

func loopback() []netip.Addr { return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})} }

// Listen opens a listener on each address that peers may try. It passes over one that cannot be
// bound, as an IPv6 address cannot while it is tentative.
func Listen(iface string, oneHost bool) ([]net.Listener, error) {
	ips := loopback()
	if iface != "" || !oneHost {
		all, err := hostAddresses("/sys")
		if err != nil {
			return nil, fmt.Errorf("tcp: listing network interfaces: %w", err)
		}
		if ips, err = choose(all, iface); err != nil {
			return nil, err
		}
	}
	config := net.ListenConfig{KeepAliveConfig: probing, Control: sockets.Tune}
	config.SetMultipathTCP(false)
	var listeners []net.Listener
	var failures []error
	for _, ip := range ips {
		l, err := config.Listen(context.Background(), "tcp", netip.AddrPortFrom(ip, 0).String())
		if err != nil {
			failures = append(failures, err)
		} else if listeners = append(listeners, l); len(listeners) == maxAddresses {
			break
		}
	}
	if len(listeners) == 0 {
		return nil, fmt.Errorf("tcp: %w; RMA_IFACE chooses the interface or subnet", errors.Join(failures...))
	}
	return listeners, nil
}

func hostAddresses(sysfs locality.Sysfs) ([]hostAddress, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []hostAddress
	for _, i := range interfaces {
		if i.Flags&net.FlagUp == 0 {
			continue
		}
		addresses, err := i.Addrs()
		if err != nil {
			return nil, err
		}
		for _, a := range addresses {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && !prefix.Addr().IsLinkLocalUnicast() {
				all = append(all, hostAddress{i.Name, prefix.Addr(), sysfs.Speed(i.Name)})
			}
		}
	}
	return all, nil
}

// choose returns the addresses that iface, the value of RMA_IFACE, allows: the fastest first, and then IPv4. With no
// value, loopback is the last resort.
func choose(all []hostAddress, iface string) ([]netip.Addr, error) {
	subnet, notSubnet := netip.ParsePrefix(iface)
	var ips []netip.Addr
	var known []string
	for _, a := range slices.SortedStableFunc(slices.Values(all), func(a, b hostAddress) int {
		return cmp.Or(cmp.Compare(b.speed, a.speed), cmp.Compare(a.ip.BitLen(), b.ip.BitLen()))
	}) {
		if iface == "" && !a.ip.IsLoopback() || strings.EqualFold(iface, a.iface) || notSubnet == nil && subnet.Contains(a.ip) {
			ips = append(ips, a.ip)
		}
		known = append(known, a.iface+" "+a.ip.String())
	}
	switch {
	case len(ips) > 0:
		return ips, nil
	case iface == "":
		return loopback(), nil
	}
	return nil, fmt.Errorf("tcp: %w: RMA_IFACE=%q matches no address of this host; "+
		"it takes an interface name such as eth0, or a subnet such as 10.0.0.0/24; this host has %s",
		rma.ErrArg, iface, strings.Join(known, ", "))
}

// listener accepts connections that can leave the netpoller.
type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &stream{Conn: conn}, nil
}
