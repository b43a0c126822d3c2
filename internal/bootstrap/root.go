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

// A root is the medium of rank 0 at a hub. It admits members until the first Allgather is
// complete. Until then, one that leaves may come again, as a restarted container does.
type root struct {
	noLauncher
	timeout  time.Duration
	listener net.Listener
	events   chan event
	life     context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup

	// Only Allgather uses these.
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

func newRoot(l net.Listener, cfg auth.Config, timeout time.Duration) *root {
	r := &root{timeout: timeout, listener: l, events: make(chan event), members: make([]*auth.Conn, cfg.Size)}
	r.life, r.end = context.WithCancel(context.Background())
	r.workers.Go(func() { auth.Serve(l, cfg, r.read, func(err error) { r.post(event{err: err}) }) })
	return r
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
		f, err := readFrame(conn, MaxPart)
		if !r.post(event{conn, f, err}) || err != nil {
			return
		}
	}
}

func (r *root) Allgather(mine []byte) ([][]byte, error) {
	parts, err := r.gather(mine)
	r.listener.Close()
	if err != nil {
		r.tell(r.members, failureFrame(err), lastWord)
		r.end()
		return nil, err
	}
	r.complete = true
	packed := pack(parts)
	r.tell(r.members, frame{kindAll, packed}, r.timeout)
	return unpack(packed, len(parts))
}

// gather waits for a part from every member.
func (r *root) gather(mine []byte) ([][]byte, error) {
	var expired <-chan time.Time
	if r.timeout > 0 {
		expired = time.After(r.timeout)
	}
	parts := make([][]byte, len(r.members)) // nil where none has come
	parts[0] = append([]byte{}, mine...)
	for missing := len(parts) - 1; missing > 0; {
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
		case e.err != nil && r.complete:
			return nil, errLeft(rank)
		case e.err != nil:
			r.members[rank], parts[rank] = nil, nil
			missing++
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
	if rank > 0 && r.members[rank] == nil {
		r.members[rank] = e.from
		return true
	}
	refusal := blame(rank, fmt.Errorf("%w: another process is already rank %d (RMA_RANK)", rma.ErrMismatch, rank))
	r.tell([]*auth.Conn{e.from}, failureFrame(refusal), lastWord)
	return false
}

func (r *root) overdue(parts [][]byte, missing int) error {
	return errMissing(slices.IndexFunc(parts, func(part []byte) bool { return part == nil }), missing, r.timeout)
}

// tell sends a frame to members. It hangs up on one that cannot be told, which read then reports.
func (r *root) tell(members []*auth.Conn, f frame, timeout time.Duration) {
	data, end := f.encode(), deadline(timeout)
	for _, conn := range members {
		if conn == nil {
			continue
		}
		err := conn.SetWriteDeadline(end)
		if err == nil {
			_, err = conn.Write(data)
		}
		if err != nil {
			conn.Close()
		}
	}
}

func (r *root) Started() {
	r.end()
	r.listener.Close()
	r.workers.Wait()
}

func (r *root) Close(bool) error {
	r.Started()
	return nil
}
