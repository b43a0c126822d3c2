package bootstrap

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/internal/transport/tcp"
	"github.com/onesided/onesided/rma"
)

// A directory is a launcher, or a hub, through which each rank can hear of a few others. The ranks of a small job all hear
// of each other. Those of a large one use it only to connect a tree, so that nobody's work grows as the square of their number.
type directory interface {
	// Exchange is collective, and returns what the ranks of place.heard gave.
	Exchange(mine []byte) ([][]byte, error)
	Started()
	Abort(code int)
	Close(orderly bool) error
}

const fanOut = 16

func (p place) isSmall() bool { return p.size <= fanOut }

// family returns a rank's parent, which for rank 0 is itself, and its children. A subtree is consecutive ranks.
func (p place) family() (parent int, children []int) {
	for node, end := 0, p.size; ; {
		span := (end - node - 2 + fanOut) / fanOut
		if node == p.rank {
			for child := node + 1; child < end; child += span {
				children = append(children, child)
			}
			return parent, children
		}
		child := node + 1 + (p.rank-node-1)/span*span
		parent, node, end = node, child, min(child+span, end)
	}
}

// heard returns all ranks of a small job, and else the rank's parent and then its children.
func (p place) heard() []int {
	if p.isSmall() {
		p.rank = 0
	}
	parent, children := p.family()
	return append([]int{parent}, children...)
}

// collect returns the parts of the ranks that are heard.
func (p place) collect(mine []byte, get func(rank int) ([]byte, error)) (parts [][]byte, err error) {
	for _, rank := range p.heard() {
		part := mine
		if rank != p.rank {
			if part, err = get(rank); err != nil {
				return nil, err
			}
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// A way is how a rank that has a directory goes on.
type way struct {
	timeout time.Duration
	iface   string
	*counts
}

func wayOf(s settings.Settings) way { return way{s.Timeout, s.Iface, new(counts)} }

// begin starts a job through d, which it closes on failure.
func (w way) begin(p place, d directory, salt []byte) (Job, error) {
	if p.isSmall() {
		return newJob(p, direct{d}, w.counts, salt)
	}
	t := &tree{directory: d, place: p}
	if err := t.connect(w); err != nil {
		_ = t.Close(false) // err says more
		return nil, err
	}
	return newJob(p, t, w.counts, salt)
}

type direct struct{ directory }

func (d direct) Allgather(mine []byte) ([][]byte, error) { return d.Exchange(mine) }

// A tree is the medium of a rank of a large job: parts go up to rank 0, and all of them come down.
type tree struct {
	directory
	place
	above *member // nil at rank 0
	below *root   // nil without children
}

// connect takes three exchanges. In the first, ranks tell their public keys and hosts. In the second, a parent tells where it
// listens, and gives each child the key of that port, hidden by their link key. The third fails if a child could not connect.
func (t *tree) connect(w way) error {
	private, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return fmt.Errorf("%w: %w", rma.ErrUnsupported, err)
	}
	host := sys.Identify()
	hellos, err := t.Exchange(append(host[:], private.PublicKey().Bytes()...))
	if err != nil {
		return err
	}
	links, oneHost := make([][]byte, len(hellos)), true
	for i, hello := range hellos {
		if links[i], err = linkKey(private, hello[min(len(host), len(hello)):]); err != nil {
			return errGarbled
		}
		oneHost = oneHost && (i == 0 || bytes.HasPrefix(hello, host[:]))
	}
	_, children := t.family()
	cfg := auth.Config{Secret: randomSecret(), Purpose: "start-up tree", Rank: t.rank, Size: t.size, Arch: arch.Local()}
	var mine []byte
	if children != nil {
		listeners, err := w.listen(oneHost)
		if err != nil {
			return err
		}
		cfg.TLS = isRemote(listeners[0].Addr().String())
		t.below = newRoot(listeners, cfg, children, packedLimit(t.size), w)
		t.below.isParent, t.below.slack = true, t.slack()
		for _, link := range links[1:] {
			subtle.XORBytes(link, link, cfg.Secret)
			mine = append(mine, link...)
		}
		for _, l := range listeners {
			mine = fmt.Append(mine, l.Addr(), " ")
		}
	}
	offers, err := t.Exchange(mine)
	if err == nil && t.rank > 0 {
		err = t.dialParent(offers[0], links[0], cfg, w)
	}
	if err == nil {
		_, err = t.Exchange(nil)
	}
	return err
}

// slack is what a rank waits for its children beyond the timeout. Those further down give up first, as they know who is missing.
func (p place) slack() time.Duration {
	if p.rank == 0 {
		return mostLevels * levelTime
	}
	p.rank, _ = p.family()
	return p.slack() - levelTime
}

const (
	mostLevels = 5 // enough for MaxRanks
	levelTime  = 500 * time.Millisecond
)

func (t *tree) dialParent(offer, link []byte, cfg auth.Config, w way) error {
	parent, _ := t.family()
	_, siblings := place{parent, t.size}.family()
	if len(offer) <= len(siblings)*secretSize {
		return errGarbled
	}
	subtle.XORBytes(link, link, offer[slices.Index(siblings, t.rank)*secretSize:][:secretSize])
	addresses := string(offer[len(siblings)*secretSize:])
	cfg.Secret, cfg.TLS = link, isRemote(addresses)
	conn, err := dialAny(strings.Fields(addresses), cfg, parent, w)
	if err != nil {
		return blame(parent, fmt.Errorf("%w, or cannot be reached: %w; RMA_IFACE chooses the interface or subnet", rma.ErrRankFailed, err))
	}
	t.above = &member{conn: conn, place: t.place, root: parent, timeout: w.timeout, slack: (mostLevels + 1) * levelTime}
	return nil
}

// listen opens a parent's ports. On Linux, a family on one host needs no network.
func (w way) listen(oneHost bool) ([]net.Listener, error) {
	if oneHost && sys.SharedMemory {
		l, err := net.Listen("unix", "@onesided-tree-"+rand.Text())
		return []net.Listener{l}, err
	}
	return tcp.Listen(w.iface, oneHost)
}

// isRemote reports whether the traffic to some addresses may cross a network, where it could be altered.
func isRemote(addresses string) bool {
	return addresses[0] != '@' && !strings.HasPrefix(addresses, "127.")
}

// dialAny returns the first connection to a rank that works. Each address has a head start on the next.
func dialAny(addresses []string, cfg auth.Config, rank int, w way) (net.Conn, error) {
	const headStart = 25 * time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var (
		attempts sync.WaitGroup
		decided  sync.Once
		winner   net.Conn
	)
	end, failures := deadline(w.timeout), make([]error, len(addresses))
	for i, address := range addresses {
		attempts.Go(func() {
			stop, network := func() bool { return true }, "tcp"
			if address[0] == '@' {
				network = "unix"
			}
			var reached bool
			dial := func(end time.Time) (net.Conn, error) {
				conn, err := (&net.Dialer{Deadline: end}).DialContext(ctx, network, address)
				if reached = err == nil; reached {
					stop = context.AfterFunc(ctx, func() { conn.Close() })
				}
				return conn, err
			}
			conn, err := greet(dial, cfg, rank, end, w.counts)
			for tries := 1; tries < 4 && err != nil && reached; tries++ { // a crowded parent drops a slow handshake
				conn, err = greet(dial, cfg, rank, end, w.counts)
			}
			if failures[i] = err; stop() && err == nil {
				decided.Do(func() { winner, conn = conn, nil; cancel() })
			}
			if conn != nil {
				conn.Close()
			}
		})
		select {
		case <-ctx.Done():
		case <-time.After(headStart):
		}
	}
	if attempts.Wait(); winner == nil {
		return nil, cmp.Or(errors.Join(failures...), errGarbled)
	}
	return winner, nil
}

func (t *tree) Allgather(mine []byte) (_ [][]byte, err error) {
	packed := pack([][]byte{mine})
	if t.below != nil {
		var subtrees [][]byte
		subtrees, err = t.below.gather()
		packed = append(packed, slices.Concat(subtrees...)...)
	}
	if t.above != nil && err == nil {
		packed, err = t.above.swap(packed)
	} else if t.above != nil {
		tell(t.above.conn, failureFrame(err, t.rank), deadline(lastWord))
	}
	if t.below != nil {
		t.below.answer(func(int) []byte { return packed }, err)
	}
	if err != nil {
		return nil, err
	}
	return unpack(packed, t.size)
}

func (t *tree) disconnect() {
	if t.above != nil {
		t.above.Started()
	}
	if t.below != nil {
		t.below.Started()
	}
}

func (t *tree) Started() {
	t.disconnect()
	t.directory.Started()
}

func (t *tree) Close(orderly bool) error {
	t.disconnect()
	return t.directory.Close(orderly)
}
