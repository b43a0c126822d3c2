package tcp

import (
	"sync"

	"github.com/onesided/onesided/internal/sys/sockets"
	"github.com/onesided/onesided/internal/transport"
)

// poller reads the sockets that are readable, and decides who sleeps on them.
type poller struct {
	set sockets.Set

	mu       sync.Mutex // held while reading, and across every call of the Receiver
	receiver transport.Receiver
	links    int   // in the set
	hot      *link // the last that had a message
	scratch  []byte
	sealed   []byte // for ciphertext; nil without TLS

	arming
}

func (p *poller) open(r transport.Receiver) (err error) {
	p.receiver, p.scratch = r, aligned(scratchSize)
	if err = p.set.Open(); err != nil {
		p.close()
	}
	return err
}

// close runs once no link is left, so Poll uses no descriptor any more.
func (p *poller) close() {
	p.armMu.Lock()
	defer p.armMu.Unlock()
	p.closed = true
	p.set.Close()
}

// add and remove change the set. The caller holds mu.
func (p *poller) add(l *link) error {
	p.links++
	l.polled = true
	return p.set.Add(l.socket, l.peer.rank)
}

func (p *poller) remove(l *link) {
	p.links--
	l.polled = false
	if p.hot == l {
		p.hot = nil
	}
	p.set.Remove(l.socket)
}

// sleep waits for a readable link while the poller is armed, or for an interrupt. It reports false if
// a signal or the end of a lease came instead.
func (p *poller) sleep() bool {
	woken, timer := p.set.Sleep()
	if timer {
		p.endLease()
	}
	return woken
}

// mute ends the calls of the Receiver. What arrives from then on is dropped.
func (p *poller) mute() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.receiver = nobody{}
}

type nobody struct{}

func (nobody) Place(int, transport.Header, int) []byte { return nil }
func (nobody) Deliver(int, transport.Header, []byte)   {}
func (nobody) Lost(int, error)                         {}
