package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/errcodec"
	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/internal/transport/shm"
	"github.com/onesided/onesided/internal/transport/tcp"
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
	// Prepare runs once the ranks know each other, before any message can arrive. It registers
	// route.Registry first.
	Prepare func(*Node) error
}

// The fields of the record that every rank publishes first.
const (
	helloHost = iota
	helloKernel
	helloArch
	helloCores
	helloForced
	helloWire // what all ranks must agree on
	helloTLS
	helloPID
	helloAddress
)

// Start is collective. It takes over the job, which it closes on failure.
func Start(cfg Config) (*Node, error) {
	size := cfg.Job.Size()
	n := &Node{Rank: cfg.Job.Rank(), Peers: make([]Peer, size), Settings: cfg.Settings, job: cfg.Job}
	n.Order.InProcess = cfg.Domain != nil
	n.Progress.Config = progress.Config{Peers: make([]transport.Transport, size), InProcess: cfg.Domain != nil, Recorder: cfg.Recorder}
	n.Requests.Driver = &n.Progress
	n.Served = request.Source{Driver: &n.Progress, Drive: func(context.Context, *request.State) {}}
	n.Router.Init(size, &n.Progress, &n.Order, n.Members.Lose)
	n.Members.Init(n.Rank, size, &n.Router, &n.Progress, cfg.Exit)
	n.Watchdog.Init(n.Rank, &n.Router, &n.Progress, &n.Members)
	if err := n.start(cfg); err != nil {
		_ = n.Close(false) // err says more
		return nil, err
	}
	return n, nil
}

func (n *Node) start(cfg Config) error {
	wires := transport.Config{
		Rank: n.Rank, Arch: make([]arch.Descriptor, len(n.Peers)), Secret: n.job.Secret(), Receiver: &n.Router,
		Timeout: n.Settings.Timeout, Iface: n.Settings.Iface, Judge: n.Members.Judge,
		Woken: progress.CheckProcessors, Served: n.Progress.RunWoken,
	}
	if !sys.SharedMemory && cfg.Domain == nil && len(n.Peers) > 1 {
		if n.Settings.Transport == SharedName {
			cfg.Status = fmt.Errorf("%w: RMA_TRANSPORT=shm between processes needs Linux", rma.ErrUnsupported)
		}
		n.Settings.Transport = cmp.Or(n.Settings.Transport, tcp.Provider.Name)
	}
	hello, status := n.introduce(cfg.Domain, wires)
	all, err := n.exchange(hello, cmp.Or(cfg.Status, status))
	if err != nil {
		return err
	}
	if err := n.meet(all, &wires); err != nil {
		return err
	}
	n.Shared.SetCrowded(wires.Crowded)
	n.Progress.Shared, n.Heap = n.Shared, memory.NewHeap(n.Shared, n.Rank, &n.Order, n.dead)

	sharing := n.Settings.Transport == "" || n.Settings.Transport == SharedName
	near := n.assign(n.Shared, SharedName, func(rank int) []byte {
		if rank == n.Rank || sharing && bytes.Equal(all[rank][helloHost], hello[helloHost]) {
			return all[rank][helloAddress]
		}
		return nil
	})
	if !sharing || !wires.OneHost {
		if err := n.openNetwork(wires); err != nil {
			return err
		}
	}
	pids := make([]int, len(all))
	for rank, other := range all {
		if bytes.Equal(other[helloHost], hello[helloHost]) {
			pids[rank], _ = strconv.Atoi(string(other[helloPID])) // 0 is none
		}
	}
	n.Members.Configure(n.Settings.Timeout, func(rank int) bool { return n.Peers[rank].Shared }, pids)
	n.job.Started()
	n.Progress.SpareProcessors()
	if err := cfg.Prepare(n); err != nil {
		return err
	}
	err = n.Router.Start(func() error {
		for _, t := range n.network {
			if err := t.Start(t.addresses); err != nil {
				return err
			}
		}
		return n.Shared.Start(near)
	})
	if err == nil {
		n.Members.JoinRing()
	}
	return err
}

// introduce opens shared memory, and returns this rank's first record.
func (n *Node) introduce(domain *shm.Domain, wires transport.Config) (record, error) {
	open, word := shm.Open, arch.Local()
	if domain != nil {
		open = domain.Open
	}
	id := sys.Identify()
	cores, coresErr := sys.Allowed()
	kernel, wire := sys.Kernel(), word.Wire()
	hello := record{
		helloHost: id[:], helloKernel: kernel[:], helloArch: wire[:], helloCores: cores,
		helloForced: []byte(n.Settings.Transport), helloAddress: nil,
		helloWire: fmt.Appendf(nil, "protocol version %d and RMA_QUORUM=%t", auth.Version, n.Settings.Quorum.Or(true)),
		helloTLS:  {byte(n.Settings.TLS)}, helloPID: strconv.AppendInt(nil, int64(os.Getpid()), 10),
	}
	var err error
	if n.Shared, err = open(wires); err == nil {
		hello[helloAddress] = n.Shared.Address()
	}
	return hello, errors.Join(coresErr, err)
}

// exchange returns every rank's record, or else the status of the first rank that has one.
func (n *Node) exchange(mine record, status error) ([]record, error) {
	if status != nil && !errcodec.HasCause(status) {
		status = fmt.Errorf("%w: %w", rma.ErrUnsupported, status) // the host has refused something
	}
	parts, err := n.job.Allgather(append(slices.Clip(mine), errcodec.Encode(status)).encode())
	if err != nil {
		return nil, cmp.Or(status, err)
	}
	all := make([]record, len(parts))
	for rank, part := range parts {
		r, ok := decodeRecord(part, len(mine)+1)
		if !ok {
			return nil, blame(rank, fmt.Errorf("%w: it runs another version of this library", rma.ErrMismatch))
		}
		if err := errcodec.Decode(r[len(mine)]); err != nil {
			return nil, blame(rank, err)
		}
		all[rank] = r
	}
	return all, nil
}

func blame(rank int, err error) error { return &rma.Error{Op: "start-up", Rank: rank, Err: err} }

// meet settles what follows from the first records. Every rank comes to the same verdict.
func (n *Node) meet(all []record, wires *transport.Config) error {
	mine, rivals, neighbours := all[n.Rank], 0, 0
	cores := sys.Cores(mine[helloCores])
	forced, forcer := "", 0
	n.Packed = true
	var used sys.Cores
	hosts := map[string]int{}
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
		if _, known := hosts[string(other[helloHost])]; !known {
			hosts[string(other[helloHost])] = rank
		}
		wires.Arch[rank], n.Peers[rank].Arch, n.Peers[rank].Host = word, word, hosts[string(other[helloHost])]
		if bytes.Equal(other[helloHost], mine[helloHost]) {
			neighbours++
		}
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
	wires.OneHost = neighbours == len(all)
	for rank := range n.Peers {
		p, own := &n.Peers[rank], n.Peers[n.Rank].Arch
		p.Swapped, p.OtherWordSize = p.Arch.NeedsSwap(own), (p.Arch^own)&arch.Long64 != 0
	}
	encrypts := func(r record) bool {
		return len(r[helloTLS]) == 1 && settings.Switch(r[helloTLS][0]).Or(!wires.OneHost)
	}
	if odd := slices.IndexFunc(all, func(r record) bool { return encrypts(r) != encrypts(all[0]) }); odd >= 0 {
		return blame(odd, fmt.Errorf("%w: it has RMA_TLS=%t, and rank 0 has RMA_TLS=%t", rma.ErrMismatch, encrypts(all[odd]), encrypts(all[0])))
	}
	wires.TLS = encrypts(mine)
	n.Packed = n.Packed && len(n.Peers) > used.Shared(used)
	n.Progress.Cores, n.Progress.Rivals = cores.Shared(cores), rivals
	n.Progress.Throttled = sys.Quota() < float64(min(neighbours, used.Shared(used)))
	wires.Crowded, n.Settings.Transport = n.Progress.Crowded(), forced
	if forced == SharedName && !wires.OneHost {
		far := slices.IndexFunc(all, func(r record) bool { return !bytes.Equal(r[helloHost], all[0][helloHost]) })
		return blame(far, fmt.Errorf("%w: RMA_TRANSPORT=shm, but it is not on rank 0's host", rma.ErrUnsupported))
	}
	return nil
}
