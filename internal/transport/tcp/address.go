package tcp

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"time"
)

const idSize = 8

var errAddress = errors.New("malformed")

// An address says how to reach a rank. One with no listener reaches nobody.
type address struct {
	id        [idSize]byte  // random
	timeout   time.Duration // of silence, which tells peers how often to send heartbeats
	listeners []netip.AddrPort
}

func newAddress(listeners []net.Listener, timeout time.Duration) address {
	c := address{timeout: timeout}
	rand.Read(c.id[:])
	for _, l := range listeners {
		a := l.Addr().(*net.TCPAddr).AddrPort()
		c.listeners = append(c.listeners, netip.AddrPortFrom(a.Addr().Unmap(), a.Port()))
	}
	return c
}

// encode writes the id, the timeout as a varint, and each address as its length, bytes and port.
func (c *address) encode() []byte {
	wire := binary.AppendVarint(c.id[:], int64(c.timeout))
	for _, a := range c.listeners {
		ip := a.Addr().AsSlice()
		wire = append(append(wire, byte(len(ip))), ip...)
		wire = binary.LittleEndian.AppendUint16(wire, a.Port())
	}
	return wire
}

func decodeAddress(wire []byte) (address, error) {
	if len(wire) < idSize {
		return address{}, errAddress
	}
	timeout, n := binary.Varint(wire[idSize:])
	if n <= 0 {
		return address{}, errAddress
	}
	c := address{id: [idSize]byte(wire), timeout: time.Duration(timeout)}
	for wire = wire[idSize+n:]; len(wire) > 0; {
		end := 1 + int(wire[0])
		if len(wire) < end+2 {
			return address{}, errAddress
		}
		ip, ok := netip.AddrFromSlice(wire[1:end])
		if !ok {
			return address{}, errAddress
		}
		c.listeners = append(c.listeners, netip.AddrPortFrom(ip, binary.LittleEndian.Uint16(wire[end:])))
		wire = wire[end+2:]
	}
	if len(c.listeners) == 0 || len(c.listeners) > maxAddresses {
		return address{}, errAddress
	}
	return c, nil
}
