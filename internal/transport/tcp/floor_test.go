//go:build linux && !portable

package tcp

import (
	"net"
	"testing"

	"github.com/onesided/onesided/internal/sys/sockets"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

// BenchmarkFloor is BenchmarkPlain on a bare socket that both ends poll.
func BenchmarkFloor(b *testing.B) {
	b.Run("RoundTrip8B", func(b *testing.B) { floor(b, 8) })
	b.Run("OneWay1MiB", func(b *testing.B) { floor(b, 1<<20) })
}

func floor(b *testing.B, size int) {
	bare := func(conn net.Conn, err error) (s sockets.Socket) {
		if err == nil {
			s, err = sockets.Detach(conn)
		}
		if err != nil {
			b.Fatal(err)
		}
		return s
	}
	move := func(call func([]byte) (int, error), data []byte) (err error) {
		for n := 0; len(data) > 0 && err == nil; data = data[n:] {
			n, err = call(data)
		}
		return err
	}
	sender := func(s sockets.Socket) func([]byte) (int, error) {
		return func(data []byte) (int, error) { return s.Send(data, false) }
	}
	data, answer := transporttest.Pattern(0, size), make([]byte, 8)
	r, _ := transporttest.Job{Open: Open, Size: 2, Peer: func(r *transporttest.Rank) {
		s := bare((&net.Dialer{Control: sockets.Tune}).Dial("tcp", string(r.Next().Payload)))
		for err := error(nil); err == nil; {
			if err = move(s.Receive, data); err == nil {
				err = move(sender(s), answer)
			}
		}
	}}.Launch(b)
	listeners, err := Listen("", true)
	if err != nil {
		b.Fatal(err)
	}
	defer listeners[0].Close()
	r.MustSend(1, transport.Header{}, []byte(listeners[0].Addr().String()))
	s := bare(listeners[0].Accept())
	defer s.Close(false)
	b.SetBytes(int64(size))
	transporttest.Measure(b, func() {
		if move(sender(s), data) != nil || move(s.Receive, answer) != nil {
			b.Fatal("the connection ended")
		}
	})
}
