package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/heap"
	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/internal/transport/shm"
	"github.com/onesided/onesided/rma"
)

// Config is what a rank starts from.
type Config struct {
	Job      bootstrap.Job
	Settings settings.Settings
	Status   error             // if not nil, start-up fails with it on every rank
	Recorder *observe.Recorder // nil if nobody observes
	Domain   *shm.Domain       // set if the ranks are goroutines
	Exit     func(code int)    // ends the job; it must not wait for Close
	// Prepare runs once the ranks know each other, before any message can arrive. It registers the
	// Registry first.
	Prepare func(*Node) error
}

// The fields of the record that every rank publishes first.
const (
	helloHost = iota
	helloKernel
	helloArch
	helloCores
	helloForced
	helloWire // what both ends of a connection must agree on
	helloCard
)

// Start is collective. It takes over the job, which it closes on failure.
func Start(cfg Config) (*Node, error) {
	n := &Node{
		Rank: cfg.Job.Rank(), Settings: cfg.Settings, job: cfg.Job, exit: cfg.Exit, recorder: cfg.Recorder,
		peers: make([]peer, cfg.Job.Size()),
		waits: waits{goroutines: cfg.Domain != nil, sleepers: map[Key]*sleeper{}},
		calls: calls{open: map[uint64]bool{}, deferred: map[int][]debt{}, told: map[int]bool{}},
	}
	n.Disguised = debug.Enabled && os.Getenv("RMA_DEBUG_DISGUISE") == strconv.Itoa(n.Rank)
	if err := n.start(cfg); err != nil {
		_ = n.Close(false) // err says more
		return nil, err
	}
	return n, nil
}

func (n *Node) start(cfg Config) error {
	wires := transport.Config{
		Rank: n.Rank, Arch: make([]arch.Descriptor, n.Size()), Secret: n.job.Secret(), Receiver: (*receiver)(n),
		Timeout: n.Settings.Timeout, Iface: n.Settings.Iface, TLS: n.Settings.TLS,
		Woken: processors.check, Served: n.giveWay,
	}
	hello, status := n.introduce(cfg.Domain, wires)
	all, err := n.exchange(hello, cmp.Or(cfg.Status, status))
	if err != nil {
		return err
	}
	if err := n.meet(all, &wires); err != nil {
		return err
	}
	n.shm.SetCrowded(wires.Crowded)
	n.crowded, n.Mapper, n.Heap = wires.Crowded, n.shm, heap.New(n.shm)

	near, nearCards := &link{n.shm, Shm}, make([][]byte, n.Size())
	sharing := n.Settings.Transport == "" || n.Settings.Transport == Shm
	for rank, other := range all {
		if rank == n.Rank || sharing && bytes.Equal(other[helloHost], hello[helloHost]) {
			n.peers[rank].link, n.peers[rank].near, nearCards[rank] = near, true, other[helloCard]
		}
	}
	var farCards [][][]byte
	if !sharing || !wires.OneHost {
		if farCards, err = n.openNetwork(wires); err != nil {
			return err
		}
	}
	if n.goroutines || n.network != nil {
		n.napBeyond = 0
	}
	n.job.Started()
	processors.spare(n.servers())
	if err := cfg.Prepare(n); err != nil {
		return err
	}
	// A transport that has started may hear of a loss, and pass the news to one that has not.
	n.starting.Lock()
	defer n.starting.Unlock()
	for i, l := range n.network {
		if err := l.Start(farCards[i]); err != nil {
			return err
		}
	}
	if err := n.shm.Start(nearCards); err != nil {
		return err
	}
	n.started.Store(true)
	n.watchNext()
	return nil
}

// introduce opens shared memory, and returns this rank's first record.
func (n *Node) introduce(domain *shm.Domain, wires transport.Config) (record, error) {
	open, word := shm.Open, arch.Local()
	if domain != nil {
		open = domain.Open
	}
	if n.Disguised {
		word ^= arch.BigEndian
	}
	id, idErr := sys.Identify()
	cores, coresErr := sys.Allowed()
	kernel, wire := sys.Kernel(), word.Wire()
	hello := record{
		helloHost: id[:], helloKernel: kernel[:], helloArch: wire[:], helloCores: cores,
		helloForced: []byte(n.Settings.Transport), helloCard: nil,
		helloWire: fmt.Appendf(nil, "protocol version %d and RMA_TLS=%t", auth.Version, n.Settings.TLS),
	}
	var err error
	if n.shm, err = open(wires); err == nil {
		hello[helloCard] = n.shm.Address()
	}
	return hello, errors.Join(idErr, coresErr, err)
}

// exchange returns every rank's record, or else the status of the first rank that has one.
func (n *Node) exchange(mine record, status error) ([]record, error) {
	if status != nil && !slices.ContainsFunc(causes[:], func(cause error) bool { return errors.Is(status, cause) }) {
		status = fmt.Errorf("%w: %w", rma.ErrUnsupported, status) // the host has refused something
	}
	parts, err := n.job.Allgather(append(slices.Clip(mine), EncodeError(status)).encode())
	if err != nil {
		return nil, cmp.Or(status, err)
	}
	all := make([]record, len(parts))
	for rank, part := range parts {
		r, ok := decodeRecord(part, len(mine)+1)
		if !ok {
			return nil, blame(rank, fmt.Errorf("%w: it runs another version of this library", rma.ErrMismatch))
		}
		if err := DecodeError(r[len(mine)]); err != nil {
			return nil, blame(rank, err)
		}
		all[rank] = r
	}
	return all, nil
}

func blame(rank int, err error) error { return &rma.Error{Op: "start-up", Rank: rank, Err: err} }

// meet settles what follows from the first records. Every rank comes to the same verdict.
func (n *Node) meet(all []record, wires *transport.Config) error {
	mine, rivals := all[n.Rank], 0
	cores := sys.Cores(mine[helloCores])
	forced, forcer := "", 0
	wires.OneHost, n.Packed = true, true
	var used sys.Cores
	for rank, other := range all {
		var wire [4]byte
		copy(wire[:], other[helloArch])
		word, err := arch.Parse(wire)
		if err != nil {
			return blame(rank, fmt.Errorf("%w: %w", rma.ErrMismatch, err))
		}
		if first := all[0][helloWire]; !bytes.Equal(other[helloWire], first) {
			return blame(rank, fmt.Errorf("%w: it has %s, and rank 0 has %s", rma.ErrMismatch, other[helloWire], first))
		}
		wires.Arch[rank], n.peers[rank].arch = word, word
		wires.OneHost = wires.OneHost && bytes.Equal(other[helloHost], mine[helloHost])
		if used = used.Union(other[helloCores]); !bytes.Equal(other[helloKernel], mine[helloKernel]) {
			n.Packed = false
		} else if cores.Shared(other[helloCores]) > 0 {
			rivals++
		}
		switch name := string(other[helloForced]); {
		case forced == "":
			forced, forcer = name, rank
		case name != "" && name != forced:
			return blame(rank, fmt.Errorf("%w: RMA_TRANSPORT is %s there, but %s on rank %d", rma.ErrMismatch, name, forced, forcer))
		}
	}
	for rank := range n.peers {
		n.peers[rank].swapped = n.Arch(rank).NeedsSwap(n.Arch(n.Rank))
	}
	n.Packed = n.Packed && n.Size() > used.Shared(used)
	wires.Crowded, n.Settings.Transport = rivals > cores.Shared(cores), forced
	n.thronged = rivals > throng*cores.Shared(cores)
	if beyond := napRivals * cores.Shared(cores); rivals > beyond {
		n.napBeyond = beyond
	}
	if forced == Shm && !wires.OneHost {
		far := slices.IndexFunc(all, func(r record) bool { return !bytes.Equal(r[helloHost], all[0][helloHost]) })
		return blame(far, fmt.Errorf("%w: RMA_TRANSPORT=shm, but it is not on rank 0's host", rma.ErrUnsupported))
	}
	return nil
}
