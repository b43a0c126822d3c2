package bootstrap

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/rma"
)

// A root is the directory of rank 0 at a hub, or a parent in a tree. It admits members until the first exchange is
// complete. Until then, one that leaves may come again, as a restarted container does.
type root struct {
	noLauncher
	timeout   time.Duration
	slack     time.Duration // is waited beyond that
	isParent  bool          // its members cannot come again
	self      int
	expected  []int // the members, ascending
	limit     int   // of the bytes of a part
	listeners []net.Listener
	events    chan event
	life      context.Context
	end       context.CancelFunc
	workers   sync.WaitGroup

	// Only the exchanges use these.
	members  []*auth.Conn // by rank
	complete bool         // all ranks have come
}

// An event is a frame from a member, or the end of its connection.
// With no connection, err says how a newcomer disagrees with the root.
type event struct {
	from *auth.Conn
	frame
	err error
}

func newRoot(listeners []net.Listener, cfg auth.Config, expected []int, limit int, w way) *root {
	r := &root{
		timeout: w.timeout, self: cfg.Rank, expected: expected, limit: limit, listeners: listeners,
		events: make(chan event), members: make([]*auth.Conn, cfg.Size),
	}
	r.life, r.end = context.WithCancel(context.Background())
	for _, l := range listeners {
		r.workers.Go(func() {
			auth.Serve(countedListener{l, w.counts}, cfg, r.read, func(err error) { r.post(event{err: err}) })
		})
	}
	return r
}

func (r *root) stopListening() {
	for _, l := range r.listeners {
		l.Close()
	}
}

func (r *root) post(e event) bool {
	select {
	case r.events <- e:
		return true
	case <-r.life.Done():
		return false
	}
}

// read turns what a member sends into events, and closes its connection in the end.
func (r *root) read(conn *auth.Conn) {
	defer conn.Close()
	defer context.AfterFunc(r.life, func() { conn.Close() })()
	for {
		f, err := readFrame(conn, r.limit)
		if !r.post(event{conn, f, err}) || err != nil {
			return
		}
	}
}

func (r *root) Exchange(mine []byte) ([][]byte, error) {
	parts, err := r.gather()
	if err == nil {
		parts[0] = mine
	}
	heardBy := func(rank int) (some [][]byte) {
		for _, other := range (place{rank, len(parts)}).heard() {
			some = append(some, parts[other])
		}
		return some
	}
	if r.answer(func(rank int) []byte { return pack(heardBy(rank)) }, err); err != nil {
		return nil, err
	}
	return heardBy(0), nil
}

// answer ends an exchange: it tells each member its result, or else an error.
func (r *root) answer(result func(rank int) []byte, err error) {
	r.stopListening()
	end := deadline(r.timeout)
	if r.complete = true; err != nil {
		end = deadline(lastWord)
		defer r.end()
	}
	for _, rank := range r.expected {
		if conn := r.members[rank]; conn != nil && err != nil {
			tell(conn, failureFrame(err, r.self), end)
		} else if conn != nil {
			tell(conn, frame{kindAll, result(rank)}, end)
		}
	}
}

// gather waits for a part from every member, and returns them by rank.
func (r *root) gather() ([][]byte, error) {
	var expired <-chan time.Time
	if r.timeout > 0 {
		expired = time.After(r.timeout + r.slack)
	}
	parts := make([][]byte, len(r.members)) // nil where none has come
	for missing := len(r.expected); missing > 0; {
		var e event
		select {
		case e = <-r.events:
		case <-expired:
			return nil, r.overdue(parts, missing)
		case <-r.life.Done():
			return nil, errOver
		}
		if e.from == nil && !r.complete {
			return nil, e.err
		}
		if e.from == nil || !r.admit(e) {
			continue
		}
		switch rank := e.from.Rank; {
		case e.err != nil && (r.complete || r.isParent):
			return nil, errLeft(rank)
		case e.err != nil:
			r.members[rank], parts[rank] = nil, nil
			missing++
		case e.kind == kindFailure:
			return nil, e.failure()
		case e.kind == kindGiveUp:
			return nil, r.overdue(parts, missing)
		case e.kind != kindPart || parts[rank] != nil:
			return nil, blame(rank, errGarbled)
		default:
			parts[rank] = e.body
			missing--
		}
	}
	return parts, nil
}

// admit reports whether an event comes from the member that holds its rank. The first connection
// to send a part takes the rank, and any other is refused.
func (r *root) admit(e event) bool {
	rank := e.from.Rank
	if r.members[rank] == e.from {
		return true
	}
	if e.err != nil {
		return false
	}
	if _, expected := slices.BinarySearch(r.expected, rank); expected && r.members[rank] == nil {
		r.members[rank] = e.from
		return true
	}
	refusal := blame(rank, fmt.Errorf("%w: another process is already rank %d (RMA_RANK)", rma.ErrMismatch, rank))
	tell(e.from, failureFrame(refusal, r.self), deadline(lastWord))
	return false
}

func (r *root) overdue(parts [][]byte, missing int) error {
	return errMissing(r.expected[slices.IndexFunc(r.expected, func(rank int) bool { return parts[rank] == nil })], missing, r.timeout)
}

// tell sends a frame to a member. It hangs up on one that cannot be told, which read then reports.
func tell(conn net.Conn, f frame, end time.Time) {
	err := conn.SetWriteDeadline(end)
	if err == nil {
		_, err = conn.Write(f.encode())
	}
	if err != nil {
		conn.Close()
	}
}

func (r *root) Started() {
	r.end()
	r.stopListening()
	r.workers.Wait()
}

func (r *root) Close(bool) error {
	r.Started()
	return nil
}
