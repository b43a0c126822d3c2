package lock

import (
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/transport"
)

// The messages of a table. B is the index of the cell at its home; or else the payload is its name.
const (
	kindCall     = group.ResourceKinds + iota // Code: a verb; X: an argument; Y: a ticket, or 0
	kindAnswer                                // Code: a result; Y: as asked; X: a token, the holder, or permits
	kindWake                                  // to a waiter; X: the home
	kindSchedule                              // to the home; X: the waiter that its server acts for
	kindWanted                                // to a Cache; Y: the ticket of its grant
	kindRecall                                // the same
	kindFacts                                 // X: the sender's clock
	kindLeaving                               // Y: a ticket
	// FirstFreeKind is the lowest Header.Kind that is left for the table's window.
	FirstFreeKind
)

// The flags of a call and of its answer, beside the mode.
const (
	modeMask   = 3
	flagCaches = 1 << 2 // the caller has a Cache; in an answer, the holder has
	flagCohort = 1 << 3 // the caller may join a cohort
	flagWanted = 1 << 4 // other ranks wait behind the grant, whose payload is its cohort
	flagLeft   = 1 << 5
)

// Config says what kind of locks a table has.
type Config struct {
	// Mutex says that a dead holder leaves a cell in need of repair. Otherwise the cells are epoch
	// locks, which pass on, and whose readers may bypass a waiting writer.
	Mutex   bool
	Readers bool
	Keyed   bool          // the mutexes have keys, and no cells in the window
	Permits int64         // if not 0, the table is a semaphore
	Quantum time.Duration // see mutex.Quantum
	// ByRDMA says that every rank, the home too, takes its steps through the network card.
	ByRDMA bool
}

// Table is one rank's side of the cells of a window.
type Table struct {
	Config
	Server Server
	// Freeze returns once this rank has no call under way at a home that is leaving.
	Freeze func(home int)

	g        *group.Group
	cellSize int
	news     atomic.Uint32 // counts the wake-ups of this rank's waiters
	calls    calls

	named   Server
	leaving []atomic.Bool // by rank
	failure atomic.Pointer[error]
	moves
}

// Open readies the table. own is this rank's cells, and remote reaches them if ByRDMA.
func (t *Table) Open(g *group.Group, own []byte, remote transport.Remote) {
	t.g, t.cellSize = g, Size(g.Size(), t.Readers)
	t.Server.table, t.Server.mem, t.Server.remote, t.Server.Step = t, own, remote, t.Server.step
	if !t.Mutex {
		t.Server.epoch = t.Server.cell(0)
		return
	}
	t.named.table, t.named.Step, t.leaving = t, t.named.step, make([]atomic.Bool, g.Size())
	t.named.shard(uint32(g.Me)).takeover = nil
}

// Lost takes a lost rank out of the named locks.
func (t *Table) Lost(rank int) {
	t.named.Lock()
	defer t.named.Unlock()
	t.named.Evict(rank)
	t.named.wakeConditions()
}

// Close ends the table's use of its cells.
func (t *Table) Close() {
	t.Server.Close()
	t.named.Close()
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
	switch mode := Mode(h.Flags & modeMask); {
	case h.Kind == kindAnswer:
		t.onAnswer(from, h, payload)
	case h.Kind == kindWake && isRank:
		t.Wake(ID{uint32(h.X), h.B}, t.g.Me, false)
	case h.Kind == kindSchedule && mine && isRank:
		t.Server.Schedule(client{h.B, int(h.X)})
	case !t.Mutex && (h.Kind != kindCall || len(payload) > 0) || h.Kind == kindCall && (mode == Read && !t.Readers || mode == permits && t.Permits == 0):
		return false
	case h.Kind == kindCall && t.isName(payload):
		t.named.serveNamed(from, *h, payload)
	case h.Kind == kindCall && mine:
		t.Server.serve(from, *h)
	case h.Kind == kindWanted:
		t.onWanted(h.Y)
	case h.Kind == kindRecall:
		t.onRecall(address{ID{uint32(from), h.B}, payload}, h.Y)
	case h.Kind == kindLeaving:
		t.onLeaving(from, h.Y)
	case h.Kind == kindFacts:
		facts, ok := t.decodeFacts(payload)
		t.g.Node.Clock.Observe(h.X + 1)
		t.onFacts(from, facts)
		return ok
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
