//go:build ib

package ib

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Built reports whether this program has the verbs transport: whether it was built with the tag ib.
const Built = true

// The depth of a send queue. Large jobs have shallow ones, so that the completion queue, which has
// room for all of them, stays near sendBudget entries.
const (
	minDepth, maxDepth = 16, 256
	sendBudget         = 64 << 10
	completionSize     = 64
)

// endpoint is one rank's end of the transport.
//
// Locks are taken in this order: inbox.delivering, outbox.reaping, link.mu, queue pair.mu, and then any
// one of inbox.mu, registry.mu and endpoint.mu.
type endpoint struct {
	cfg        transport.Config
	options    options
	path       Path
	device     *verbs.Device
	address    address
	partitions partitions
	depth      int
	side       transport.Transport
	links      []link
	registry   registry
	inbox      inbox
	outbox     outbox
	counts     counts

	failing, warning sync.Once
	portDown         atomic.Bool
	started          chan struct{}
	closing          atomic.Bool
	closeOnce        sync.Once
	mu               sync.Mutex    // orders spawn against stop
	stop             chan struct{} // closed once no queue pair is left
	running          sync.WaitGroup
}

// Open opens the first of [Paths] that works. It is for package comm. The transport that side opens
// sets up queue pairs, and tells of lost peers.
func Open(cfg transport.Config, side transport.Opener) (transport.Transport, error) {
	o, err := readOptions()
	if err != nil {
		return nil, err
	}
	cores, _ := sys.Allowed() // with no known core, all devices are equally near
	candidates, err := paths(sysfs, o, cfg.Iface, cores)
	if err != nil {
		return nil, err
	}
	var failures []string
	kind := rma.ErrUnsupported
	for _, path := range candidates {
		e, err := openPath(cfg, o, path)
		if err != nil {
			failures = append(failures, fmt.Sprintf("%v: %v", path, err))
			if errors.Is(err, rma.ErrNoMemory) {
				kind = rma.ErrNoMemory
			}
			continue
		}
		cfg.Receiver = (*sideReceiver)(e)
		if e.side, err = side(cfg); err != nil {
			e.free()
			return nil, err
		}
		return e, nil
	}
	return nil, &openError{kind, "no usable verbs device; tried " + strings.Join(failures, "; ")}
}

type openError struct {
	kind error
	text string
}

func (e *openError) Error() string { return e.text }
func (e *openError) Unwrap() error { return e.kind }

func openPath(cfg transport.Config, o options, path Path) (*endpoint, error) {
	if o.ackTimeout == unset {
		o.ackTimeout = ackTimeoutFor(cfg.Timeout)
	}
	device, err := verbs.Open(path.Device, path.Port.Number)
	if err != nil {
		return nil, err
	}
	keys, err := readPartitions(sysfs, path, o.pkeyIndex)
	if err != nil {
		device.Close()
		return nil, err
	}
	e := &endpoint{
		cfg: cfg, options: o, path: path, device: device, partitions: keys, links: make([]link, len(cfg.Arch)),
		started: make(chan struct{}), stop: make(chan struct{}),
		address: address{
			GID: path.GID.As16(), LID: device.LID, MTU: uint16(min(device.MTU, o.mtu)),
			ReadsOut: uint8(device.ReadsOut), ReadsIn: uint8(device.ReadsIn),
			Pairs: uint8(o.pairs), Ethernet: path.Port.LinkLayer == Ethernet, NeedsGlobal: device.NeedsGlobal, Partitions: keys.keys,
		},
	}
	e.registry.init(e)
	for rank := range e.links {
		e.links[rank].init(e, rank)
	}
	if err = e.makeQueues(); err == nil {
		err = e.links[cfg.Rank].loopBack()
	}
	if err != nil {
		e.free()
		return nil, err
	}
	return e, nil
}

// makeQueues leaves room for a completion of everything that can be posted, as a failure gives one
// for each piece of work, signalled or not.
func (e *endpoint) makeQueues() (err error) {
	queuePairs := len(e.links) * e.options.pairs
	most := e.device.MaxCompletion
	// mlx5 adds an entry, and rounds up to a power of two. That is to lock at most an eighth of the limit.
	budget := 1<<(bits.Len64(min(sendBudget, lockLimit()/8/completionSize)|1)-1) - 1
	e.depth = min(max(min(budget, most)/queuePairs, minDepth), maxDepth, e.device.MaxWork)
	sends, receives := queuePairs*e.depth, len(e.links)*slotCount
	if max(sends, receives) > most {
		return fmt.Errorf("its completion queues hold %d entries, and %d ranks need %d", most, len(e.links), max(sends, receives))
	}
	e.outbox.wakeup, e.inbox.wakeup, e.inbox.relayed = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
	if e.outbox.queue, err = e.device.NewQueue(sends); err == nil {
		e.inbox.queue, err = e.device.NewQueue(receives)
	}
	return explain(err)
}

func (e *endpoint) Address() []byte { return append(encode(nil, e.address), e.side.Address()...) }

func (e *endpoint) MaxPayload() int { return maxPayload }

func (e *endpoint) Start(addresses [][]byte) error {
	if len(addresses) != len(e.links) {
		return fmt.Errorf("ib: %w: %d addresses for %d ranks", rma.ErrArg, len(addresses), len(e.links))
	}
	sideAddresses := make([][]byte, len(addresses))
	for rank, wire := range addresses {
		if len(wire) == 0 || rank == e.cfg.Rank {
			continue
		}
		c := &e.links[rank].address
		n, err := binary.Decode(wire, order, c)
		if err != nil || c.Pairs == 0 {
			return fmt.Errorf("ib: the address of rank %d is %w", rank, errMalformed)
		}
		if c.Ethernet != e.address.Ethernet && e.cfg.Forced {
			return fmt.Errorf("ib: %w: of ranks %d and %d, one uses InfiniBand and one RoCE; RMA_IB_DEVICE chooses the device",
				rma.ErrMismatch, e.cfg.Rank, rank)
		}
		sideAddresses[rank] = wire[n:]
	}
	e.spawn(func() { transport.Serve(&e.cfg, source{e}) })
	e.spawn(e.reapInBackground)
	e.spawn(e.watchEvents)
	e.spawn(e.serveRelayed)
	close(e.started)
	return e.side.Start(sideAddresses)
}

// spawn runs f in a goroutine that Close waits for, unless Close is doing so already.
func (e *endpoint) spawn(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !isClosed(e.stop) {
		e.running.Go(f)
	}
}

func (e *endpoint) Watch(peer int) { e.side.Watch(peer) }

// Evict destroys the peer's queue pairs before it returns.
func (e *endpoint) Evict(peer int, cause error) {
	if cause == nil {
		cause = errors.New("it was evicted")
	}
	e.links[peer].sever(cause)
}

// Close says goodbye only when the peers' devices have all that was sent, and destroys the queue
// pairs only after the goodbye. A peer thus sees the messages, then ErrLeft, and no failed work.
func (e *endpoint) Close(orderly bool) {
	e.closeOnce.Do(func() {
		e.inbox.delivering.Lock()
		e.closing.Store(true)
		e.inbox.delivering.Unlock()
		e.flushAll()
		e.side.Close(orderly)
		e.free()
	})
}

// flushAll waits for all the work that is under way, or for the loss of its peer.
func (e *endpoint) flushAll() {
	var all sync.WaitGroup
	for rank := range e.links {
		if l := &e.links[rank]; l.isUp.Load() {
			all.Go(func() { _ = l.flush(true) })
		}
	}
	all.Wait()
}

func (e *endpoint) free() {
	e.closing.Store(true)
	for rank := range e.links {
		e.links[rank].sever(rma.ErrClosed)
	}
	e.mu.Lock()
	close(e.stop)
	e.mu.Unlock()
	queues := []*verbs.Queue{e.inbox.queue, e.outbox.queue}
	for _, q := range queues {
		if q != nil {
			q.Interrupt()
		}
	}
	e.device.Interrupt()
	e.running.Wait()
	e.outbox.detach()
	e.inbox.detach()
	for _, q := range queues {
		if q != nil {
			q.Close()
		}
	}
	e.registry.close()
	e.device.Close()
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// signal wakes the goroutine that waits on c, now or next.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
