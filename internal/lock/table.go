package lock

import (
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/transport"
)

// The messages of a table. B is the index of the cell at its home.
const (
	kindCall     = group.ResourceKinds + iota // Code: a verb; Flags: a mode; X: an argument; Y: a ticket, or 0
	kindAnswer                                // Code: a result; Flags: flagLeft and the mode; Y: as asked; X: a token, or the holder
	kindWake                                  // to a waiter; X: the home
	kindSchedule                              // to the home; X: the waiter that its server acts for

	// FirstFreeKind is the lowest Header.Kind that is left for the table's window.
	FirstFreeKind

	flagLeft = 0x80
)

// Config says what kind of locks a table has.
type Config struct {
	// Mutex says that a dead holder leaves a cell in need of repair. Otherwise the cells are epoch
	// locks, which pass on, and whose readers may bypass a waiting writer.
	Mutex   bool
	Readers bool
	Quantum time.Duration // see mutex.Quantum
	// ByRDMA says that every rank, the home too, takes its steps through the network card.
	ByRDMA bool
}

// Table is one rank's side of the cells of a window.
type Table struct {
	Config
	Server Server

	g        *group.Group
	cellSize int
	news     atomic.Uint32 // counts the wake-ups of this rank's waiters
	calls    calls
}

// Open readies the table. own is this rank's cells, and remote reaches them if ByRDMA.
func (t *Table) Open(g *group.Group, own []byte, remote transport.Remote) {
	t.g, t.cellSize = g, Size(g.Size(), t.Readers)
	t.Server.table, t.Server.mem, t.Server.remote, t.Server.Step = t, own, remote, t.Server.step
	if !t.Mutex {
		t.Server.epoch = t.Server.cell(0)
	}
}

// Group returns the ranks of the table.
func (t *Table) Group() *group.Group { return t.g }

// cell returns this rank's handle on a cell. mem and remote are all cells of its home, and may be nil.
func (t *Table) cell(id ID, mem []byte, remote transport.Remote) Cell {
	if mem != nil {
		mem = mem[int(id.Index)*t.cellSize:]
	}
	switch {
	case remote != nil:
		return Remote(remote, uint64(id.Index)*uint64(t.cellSize), mem, t.g.Me, t.g.Size(), t, id)
	case mem != nil:
		return At(mem, t.g.Size(), t.Readers, t, id)
	}
	return Cell{id: id}
}

func (id ID) event() uint64 { return group.EventLocks | uint64(id.Home)<<32 | uint64(id.Index) }

// Wake implements Waker.
func (t *Table) Wake(id ID, rank int, proxied bool) {
	switch home := int(id.Home); {
	case proxied && home == t.g.Me:
		t.Server.Schedule(client{id.Index, rank})
	case proxied:
		t.g.Node.Members.Propagate(t.g.World(home))
		t.g.PostOnce(home, transport.Header{Kind: kindSchedule, B: id.Index, X: uint64(rank)})
	case rank == t.g.Me:
		t.news.Add(1)
		t.g.Wake(id.event())
	default:
		t.g.PostOnce(rank, transport.Header{Kind: kindWake, B: id.Index, X: uint64(home)})
	}
}

// Deliver takes a message below FirstFreeKind, and reports false if it is malformed.
func (t *Table) Deliver(from int, h *transport.Header, payload []byte) bool {
	mine := uint64(h.B) < uint64(len(t.Server.mem)/t.cellSize) && !t.ByRDMA
	isRank := h.X < uint64(t.g.Size())
	switch mode := Mode(h.Flags); {
	case h.Kind == kindAnswer:
		t.onAnswer(from, h, payload)
	case h.Kind == kindWake && isRank:
		t.Wake(ID{uint32(h.X), h.B}, t.g.Me, false)
	case h.Kind == kindSchedule && mine && isRank:
		t.Server.Schedule(client{h.B, int(h.X)})
	case h.Kind == kindCall && mine && mode <= Repair && (mode != Read || t.Readers):
		t.Server.serve(from, *h)
	default:
		return false
	}
	return true
}

// A bypassTimeout is how long a reader of an epoch lock stays behind a writer that waits for other
// readers. Without a limit, two ranks that each hold a shared lock and want the other's would deadlock
// as soon as writers queue for both. It doubles with each writer that is passed, so that none starves.
type bypassTimeout uint8

func (b bypassTimeout) duration() time.Duration { return 20 * time.Millisecond << b }
func (b bypassTimeout) doubled() bypassTimeout  { return min(b+1, 30) }

// Later returns now+d, without overflow.
func Later(now, d time.Duration) time.Duration { return now + min(d, 1<<62) }
