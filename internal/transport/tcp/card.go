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

var errCard = errors.New("malformed")

// card says how to reach a rank. One with no address reaches nobody.
type card struct {
	id        [idSize]byte  // random
	timeout   time.Duration // of silence, which tells peers how often to send heartbeats
	addresses []netip.AddrPort
}

func newCard(listeners []net.Listener, timeout time.Duration) card {
	c := card{timeout: timeout}
	rand.Read(c.id[:])
	for _, l := range listeners {
		a := l.Addr().(*net.TCPAddr).AddrPort()
		c.addresses = append(c.addresses, netip.AddrPortFrom(a.Addr().Unmap(), a.Port()))
	}
	return c
}

// encode writes the id, the timeout as a varint, and each address as its length, bytes and port.
func (c *card) encode() []byte {
	wire := binary.AppendVarint(c.id[:], int64(c.timeout))
	for _, a := range c.addresses {
		ip := a.Addr().AsSlice()
		wire = append(append(wire, byte(len(ip))), ip...)
		wire = binary.LittleEndian.AppendUint16(wire, a.Port())
	}
	return wire
}

func decodeCard(wire []byte) (card, error) {
	if len(wire) < idSize {
		return card{}, errCard
	}
	timeout, n := binary.Varint(wire[idSize:])
	if n <= 0 {
		return card{}, errCard
	}
	c := card{id: [idSize]byte(wire), timeout: time.Duration(timeout)}
	for wire = wire[idSize+n:]; len(wire) > 0; {
		end := 1 + int(wire[0])
		if len(wire) < end+2 {
			return card{}, errCard
		}
		ip, ok := netip.AddrFromSlice(wire[1:end])
		if !ok {
			return card{}, errCard
		}
		c.addresses = append(c.addresses, netip.AddrPortFrom(ip, binary.LittleEndian.Uint16(wire[end:])))
		wire = wire[end+2:]
	}
	if len(c.addresses) == 0 || len(c.addresses) > maxAddresses {
		return card{}, errCard
	}
	return c, nil
}
