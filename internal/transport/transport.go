// Package transport is the contract between the protocols and the wires.
//
// Every transport carries active messages and reports lost peers ([Transport]). One that can reach
// a peer's memory without that peer's CPU says so by also being [Shared] or an [RDMA]; for the
// rest, put, get, atomics and flush are built once, above, from active messages. Ranks here are
// ranks of the world. Every method may be called from any goroutine.
package transport

import (
	"errors"
	"time"

	"github.com/onesided/onesided/arch"
)

// MinPayload is the payload that every transport carries in one message.
const MinPayload = 32 << 10

// Transport carries active messages between this rank and its peers: reliably, and in the order
// in which the Sends to one peer returned. It connects on first use, and has a goroutine of its
// own that delivers while nobody polls.
type Transport interface {
	// Address returns what peers need to reach this rank.
	Address() []byte
	// Start takes every rank's address; a rank that this transport is not to reach has none. No
	// Receiver call comes before it.
	Start(addresses [][]byte) error
	// MaxPayload returns the largest payload of a message, at least MinPayload.
	MaxPayload() int

	// Send puts a message on its way at once; payload is the caller's again on return. It reports
	// false, having sent nothing, if the peer is lost or the transport closed, or if it would have
	// to wait for longer than mode allows. A Receiver's methods may call it only without Wait,
	// and one with Wait may deliver.
	Send(peer int, h Header, payload []byte, mode Mode) bool
	// Poll delivers what has arrived, unless another goroutine is doing so, and reports whether
	// there was anything. It never waits.
	Poll() bool
	// BusyPoll(true) says that one goroutine will call Poll in a loop until it calls BusyPoll(false),
	// so that arrivals need not wake the transport's own goroutine.
	BusyPoll(on bool)
	// Expect says whether anybody sleeps, so that Quiet messages too must be delivered unpolled.
	Expect(on bool)

	// Watch connects in the background, so that the peer's loss is noticed. It is cheap to repeat.
	Watch(peer int)
	// Evict gives the peer up for good; Lost follows, connected or not. It does not wait.
	Evict(peer int, cause error)
	// Close ends every goroutine and frees every resource, after sending what Send has accepted.
	// If orderly, peers lose this rank with ErrLeft. No Receiver call comes after it.
	Close(orderly bool)
}

// Moment is how long a Send waits with Briefly. A transport may wait longer for a peer that is alive.
const Moment = 50 * time.Millisecond

// Mode is a set of options of one Send.
type Mode uint8

const (
	// Wait lets Send wait for the connection and for room.
	Wait Mode = 1 << iota
	// Briefly makes Wait give up after about Moment, so that the caller can look for other news.
	Briefly
	// Quiet lets the message lie until its target polls or expects it.
	Quiet
	// More lets the message wait for the next one to that peer, which follows at once.
	More
)

// Receiver is the layer above. Calls about one peer never overlap, and none waits for a message.
type Receiver interface {
	// Place may name the n bytes that a payload belongs in, so that the transport can move it
	// straight there; nil means nowhere. The transport need not ask. If it does, the next call
	// about that peer is this message's Deliver, or Lost.
	Place(from int, h Header, n int) []byte
	// Deliver hands over a message. The payload is the slice from Place; or else it is aligned to
	// 8 bytes, and the receiver may read and write it until it returns.
	Deliver(from int, h Header, payload []byte)
	// Lost says that a peer closed, died, stayed silent for Config.Timeout, or was evicted. It is the
	// last call about that peer, and comes after the messages that had already arrived. From then
	// on the peer can change none of this rank's memory, and is never let in again.
	Lost(peer int, cause error)
}

// Causes of Lost that the layer above tells apart.
var (
	ErrLeft   = errors.New("it closed its world communicator")
	ErrSilent = errors.New("it was silent for RMA_TIMEOUT")
	// ErrEnded needs a kernel's word. A connection that merely closes or breaks is none.
	ErrEnded = errors.New("its process ended")
	// ErrEvicted says that the peer has evicted this rank. It is ErrPeerIsolated if the peer's cause
	// matched ErrIsolated, since the others do not believe such a peer.
	ErrEvicted      = errors.New("it has given this rank up")
	ErrPeerIsolated = errors.New("it has lost touch with the job, and given this rank up")
	// ErrIsolated marks a cause that says more about this rank than about the peer.
	ErrIsolated = errors.New("the fault may be this rank's")
)

// Config is what a transport is opened with.
type Config struct {
	Rank     int
	Arch     []arch.Descriptor // of every rank; its length is the size of the world
	Secret   []byte            // the job's; never sent, never logged
	Timeout  time.Duration     // of silence; 0 is forever
	Iface    string            // RMA_IFACE
	TLS      bool              // whether connections are encrypted
	Crowded  bool              // this rank's cores are shared by more ranks than they number
	Forced   bool              // RMA_TRANSPORT has chosen the transport, which then falls back to no other
	OneHost  bool              // all ranks share this network namespace, so loopback reaches them
	Receiver Receiver
	Judge    Judge // if nil, a peer is evicted after Timeout of silence
	// The transport's own goroutine calls Woken when it runs again after a sleep, and Served when it
	// has delivered something and holds no lock. Either may be nil.
	Woken, Served Hook
}

// A Hook lets the layer above schedule the transport's own goroutine.
type Hook func()

// Call calls the hook, if there is one.
func (h Hook) Call() {
	if h != nil {
		h()
	}
}

// Opener opens one kind of transport.
type Opener func(Config) (Transport, error)

// Provider is a network transport that a rank may choose.
type Provider struct {
	Name string // its value of RMA_TRANSPORT
	Open Opener
}

// ErrAbsent is matched by the error of an Opener whose transport is not in this program, or has no
// device on this host. Unless that transport was forced, the rank tries the next without a warning.
var ErrAbsent = errors.New("the transport is absent")

// Counter is a named count, for RMA_STATS.
type Counter struct {
	Name  string
	Value uint64
}

// Counted is a transport that keeps counts of its own.
type Counted interface{ Counters() []Counter }
