package transporttest

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"go.uber.org/goleak"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/transport"
)

// eventTimeout is how long an event is waited for before its test fails.
const eventTimeout = 2 * time.Minute

// Message is a copy of what was delivered.
type Message struct {
	From    int
	Header  transport.Header
	Payload []byte
	Placed  bool // it came in the slice from Place
}

// Rank is a transport with a Receiver that records its calls, and fails the test if they break the
// contract. Nobody polls it unless the test does.
type Rank struct {
	transport.Transport
	Config transport.Config
	// OnPlace, if set before Start, answers Place.
	OnPlace func(from int, h transport.Header, n int) []byte
	// OnDeliver, if set before Start, gets the messages instead of Next.
	OnDeliver func(from int, h transport.Header, payload []byte)

	t               testing.TB
	started, closed atomic.Bool
	peers           []record

	mu       sync.Mutex
	messages []Message
	arrival  chan struct{}
}

// record is what a Receiver knows of one peer.
type record struct {
	busy   atomic.Bool
	placed []byte
	cause  error
	lost   chan struct{}
}

// World is the ranks of one job, all in this process.
type World []*Rank

// Config returns the settings of a rank of a job on this host, but for its Receiver.
func Config(rank, size int) transport.Config {
	return transport.Config{
		Rank: rank, Arch: slices.Repeat([]arch.Descriptor{arch.Local()}, size),
		Secret: []byte("the secret of a job under test"), Timeout: 5 * time.Minute, OneHost: true,
	}
}

// OpenRank opens one rank, which the test's clean-up closes.
func OpenRank(t testing.TB, open transport.Opener, cfg transport.Config) *Rank {
	t.Helper()
	r := &Rank{t: t, peers: make([]record, len(cfg.Arch)), arrival: make(chan struct{}, 1)}
	for i := range r.peers {
		r.peers[i].lost = make(chan struct{})
	}
	cfg.Receiver = receiver{r}
	r.Config = cfg
	var err error
	if r.Transport, err = open(cfg); err != nil {
		t.Fatalf("opening rank %d: %v", cfg.Rank, err)
	}
	t.Cleanup(func() { r.Close(true) })
	return r
}

// Open opens the ranks of a job in order, and starts none. The test fails if they leave a
// goroutine or a descriptor behind.
func Open(t testing.TB, open transport.Opener, size int, options ...func(*transport.Config)) World {
	t.Helper()
	CheckLeaks(t)
	w := make(World, size)
	for rank := range w {
		cfg := Config(rank, size)
		for _, option := range options {
			option(&cfg)
		}
		w[rank] = OpenRank(t, open, cfg)
	}
	return w
}

// Addresses returns every rank's address.
func (w World) Addresses() (addresses [][]byte) {
	for _, r := range w {
		addresses = append(addresses, r.Address())
	}
	return addresses
}

// Start starts every rank.
func (w World) Start() World {
	addresses := w.Addresses()
	for _, r := range w {
		r.MustStart(addresses)
	}
	return w
}

// MustStart starts the transport, or fails the test.
func (r *Rank) MustStart(addresses [][]byte) {
	r.t.Helper()
	r.started.Store(true)
	if err := r.Start(addresses); err != nil {
		r.t.Fatalf("starting rank %d: %v", r.Config.Rank, err)
	}
}

// Close closes the transport, unless that is done.
func (r *Rank) Close(orderly bool) {
	if !r.closed.Load() {
		r.Transport.Close(orderly)
		r.closed.Store(true)
	}
}

// MustSend sends with Wait, and marks the test as failed if the transport refuses.
func (r *Rank) MustSend(to int, h transport.Header, payload []byte) {
	r.t.Helper()
	if !r.Send(to, h, payload, transport.Wait) {
		r.t.Errorf("rank %d could not send %+v to rank %d", r.Config.Rank, h, to)
	}
}

// Take returns the oldest message that has been delivered, if there is one.
func (r *Rank) Take() (m Message, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ok = len(r.messages) > 0; ok {
		m, r.messages = r.messages[0], r.messages[1:]
	}
	return m, ok
}

// Next waits for a message.
func (r *Rank) Next() Message {
	r.t.Helper()
	for {
		if m, ok := r.Take(); ok {
			return m
		}
		Await(r.t, r.arrival, "a message")
	}
}

// Loss waits until a peer is lost, and returns the cause.
func (r *Rank) Loss(peer int) error {
	r.t.Helper()
	Await(r.t, r.peers[peer].lost, "the loss of a peer")
	return r.peers[peer].cause
}

// HasLost reports whether a peer is lost.
func (r *Rank) HasLost(peer int) bool {
	select {
	case <-r.peers[peer].lost:
		return true
	default:
		return false
	}
}

// Await receives from c, or fails the test if nothing comes for minutes.
func Await[T any](t testing.TB, c <-chan T, what string) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(eventTimeout):
		t.Fatalf("waited in vain for %s", what)
	}
	return v
}

type receiver struct{ *Rank }

func (r receiver) enter(call string, peer int) *record {
	p := &r.peers[peer]
	var fault string
	switch {
	case p.busy.Swap(true):
		fault = "overlaps another call"
	case !r.started.Load():
		fault = "comes before Start"
	case r.closed.Load():
		fault = "comes after Close"
	case r.HasLost(peer):
		fault = "comes after Lost"
	default:
		return p
	}
	r.t.Errorf("rank %d: %s about rank %d %s", r.Config.Rank, call, peer, fault)
	return p
}

func (r receiver) Place(from int, h transport.Header, n int) []byte {
	p := r.enter("Place", from)
	defer p.busy.Store(false)
	if p.placed != nil {
		r.t.Errorf("rank %d: Place follows Place", r.Config.Rank)
	}
	if r.OnPlace != nil {
		p.placed = r.OnPlace(from, h, n)
	}
	return p.placed
}

func (r receiver) Deliver(from int, h transport.Header, payload []byte) {
	p := r.enter("Deliver", from)
	defer p.busy.Store(false)
	placed := len(p.placed) > 0
	switch {
	case placed && (len(payload) != len(p.placed) || &payload[0] != &p.placed[0]):
		r.t.Errorf("rank %d: the payload of %+v is not the slice from Place", r.Config.Rank, h)
	case !placed && len(payload) > 0 && uintptr(unsafe.Pointer(&payload[0]))%8 != 0:
		r.t.Errorf("rank %d: the payload of %+v is not aligned", r.Config.Rank, h)
	}
	p.placed = nil
	if r.OnDeliver != nil {
		r.OnDeliver(from, h, payload)
		return
	}
	r.mu.Lock()
	r.messages = append(r.messages, Message{from, h, bytes.Clone(payload), placed})
	r.mu.Unlock()
	clear(payload) // it is the receiver's to write
	select {
	case r.arrival <- struct{}{}:
	default:
	}
}

func (r receiver) Lost(peer int, cause error) {
	p := r.enter("Lost", peer)
	defer p.busy.Store(false)
	if cause == nil {
		r.t.Errorf("rank %d lost rank %d with no cause", r.Config.Rank, peer)
	}
	if !r.HasLost(peer) {
		p.cause = cause
		close(p.lost)
	}
}

// CheckLeaks fails the test if, after the clean-ups that are registered later, there is a goroutine
// or a descriptor that is not there now.
func CheckLeaks(t testing.TB) {
	before, running := descriptors(t), goleak.IgnoreCurrent()
	t.Cleanup(func() {
		if err := goleak.Find(running); err != nil {
			t.Error(err)
		}
		for fd, what := range descriptors(t) {
			if before[fd] != what {
				t.Errorf("descriptor %s, %s, is left open", fd, what)
			}
		}
	})
}

// descriptors names what each open descriptor refers to.
func descriptors(t testing.TB) map[string]string {
	// A pipe makes the runtime open the descriptors of its netpoller, which it never closes.
	r, w, err := os.Pipe()
	if err = errors.Join(err, r.Close(), w.Close()); err != nil {
		t.Fatal(err)
	}
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]string{}
	for _, e := range entries {
		if what, err := os.Readlink("/proc/self/fd/" + e.Name()); err == nil {
			all[e.Name()] = what
		}
	}
	return all
}
