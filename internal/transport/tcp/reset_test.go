//go:build linux

package tcp

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

func TestResetsLoseAndRepeatNothing(t *testing.T) {
	const messages = 1500
	size := func(i int) int { return []int{0, 8, 500, 40 << 10, 300 << 10}[i*i%7%5] }
	for mode, open := range map[string]transport.Opener{"plain": Open, "TLS": openTLS} {
		t.Run(mode, func(t *testing.T) {
			w := transporttest.Open(t, open, 2).Start()
			exchange(t, w, 0, 1)
			var ranks sync.WaitGroup
			for me := range w {
				ranks.Go(func() {
					r := rand.New(rand.NewPCG(uint64(me), 1))
					for i := range messages {
						if !w[me].Send(1-me, transport.Header{X: uint64(i)}, transporttest.Pattern(uint64(i), size(i)), transport.Wait) {
							t.Errorf("rank %d could not send message %d", me, i)
							return
						}
						e := endpointOf(w[me])
						if l := e.peers[1-me].link.Load(); i%300 == 0 { // timers may all be late
							for before := e.counts.connections.Load(); e.counts.connections.Load() == before && !l.severed.Load(); {
								l.disconnect()
								time.Sleep(time.Millisecond)
							}
						} else if r.IntN(50) == 0 {
							time.AfterFunc(time.Duration(r.IntN(200))*time.Microsecond, l.disconnect)
						}
					}
				})
			}
			for i := range messages {
				for me := range w {
					if m := w[me].Next(); m.Header.X != uint64(i) || !bytes.Equal(m.Payload, transporttest.Pattern(uint64(i), size(i))) {
						t.Fatalf("rank %d got message %d of %d bytes in place of %d", me, m.Header.X, len(m.Payload), i)
					}
				}
			}
			ranks.Wait()
			if n := endpointOf(w[0]).counts.connections.Load(); n < 5 {
				t.Errorf("only %d connections", n)
			}
		})
	}
}

// The test keeps the poller disarmed, as a run of long sends does. The socket never fills up.
func TestARunOfLongSendsReceives(t *testing.T) {
	w := transporttest.Open(t, Open, 2).Start()
	exchange(t, w, 0, 1)
	w[0].BusyPoll(true)
	defer w[0].BusyPoll(false)
	for range 10 {
		w[1].MustSend(0, transport.Header{}, nil)
		for sends, received := 0, false; !received; _, received = w[0].Take() {
			if sends++; sends == 100_000 {
				t.Fatal("the sender does not read")
			}
			w[0].MustSend(1, transport.Header{}, make([]byte, longSend))
			w[1].Next()
		}
	}
}

func TestOnlyTheNextRecordOpens(t *testing.T) {
	var sender cipher
	sender.out.records = recordsPerKey // a new key comes first
	first, second := sender.seal(nil, []byte("one")), sender.seal(nil, []byte("two"))
	changed := bytes.Clone(first)
	changed[recordHead] ^= 1
	for name, c := range map[string]struct {
		records [][]byte
		want    error
	}{
		"in order": {[][]byte{first, second}, nil},
		"repeated": {[][]byte{first, first}, errRecord},
		"dropped":  {[][]byte{second}, errRecord},
		"changed":  {[][]byte{changed}, errRecord},
	} {
		var receiver cipher
		receiver.in.records = recordsPerKey
		var err error
		for _, record := range c.records {
			err = receiver.open(make([]byte, 3), record)
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
