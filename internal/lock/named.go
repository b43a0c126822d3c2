package lock

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/transport"
)

// Keys, conditions, semaphores and mutexes that have moved have no place in a window. Their home finds them by a
// name, takes every step for them, and keeps a cell only while it is in use.
//
// A name begins with the rank that was its first home. All names that begin alike are a shard, and move together.

const shardSize = 4

// Name returns the name of a key, or of a mutex with an index.
func Name[T string | []byte](shard int, key T) []byte {
	return append(binary.LittleEndian.AppendUint32(make([]byte, 0, shardSize+len(key)), uint32(shard)), key...)
}

// IndexName returns the name of a group's mutex.
func IndexName(shard, index int) []byte {
	return Name(shard, binary.LittleEndian.AppendUint32(nil, uint32(index)))
}

func shardOf(name []byte) uint32 { return binary.LittleEndian.Uint32(name) }

// Name returns the client's name, which must not be changed.
func (c *Client) Name() []byte {
	if name := c.address().name; name != nil {
		return name
	}
	return IndexName(int(c.id.Home), int(c.id.Index))
}

// Key returns the key in the name of a client that has one.
func (c *Client) Key() []byte { return c.name[shardSize:] }

// names is the state of the server of named locks.
type names struct {
	shards     map[uint32]*shard
	slots      map[uint32]*slot // by index
	byName     map[string]*slot
	lastIndex  uint32
	lastToken  uint64
	conditions map[string][]member
	semaphore  semaphore
}

type slot struct {
	Cell
	name  []byte
	shard *shard
}

// A shard is what its home knows of its names beside their cells.
type shard struct {
	takeover *takeover // nil once the shard is served
	// orphanOf is the dead home that may have held any lock, or -1. Those that were repaired since are listed.
	orphanOf int
	repaired [2]map[digest]struct{} // the newer first
}

type digest [16]byte

func digestOf(name []byte) digest {
	sum := sha256.Sum256(name)
	return digest(sum[:])
}

// mostRepaired is how many repaired keys of a shard are sure to be remembered. Older ones may need repair again.
const mostRepaired = 1 << 19

func (s *Server) noteRepaired(sh *shard, d digest) {
	if s.table.Keyed && len(sh.repaired[0]) >= mostRepaired {
		sh.repaired = [2]map[digest]struct{}{nil, sh.repaired[0]}
	}
	store(&sh.repaired[0], d, struct{}{})
}

func (sh *shard) needsRepair(name []byte) bool {
	if sh.orphanOf < 0 {
		return false
	}
	d := digestOf(name)
	return !slices.ContainsFunc(sh.repaired[:], func(m map[digest]struct{}) bool { _, ok := m[d]; return ok })
}

// shard returns a shard that this rank serves, or that some rank expects it to take over.
func (s *Server) shard(id uint32) *shard {
	if s.shards[id] == nil {
		store(&s.shards, id, &shard{orphanOf: -1, takeover: new(takeover)})
	}
	return s.shards[id]
}

// serveNamed takes a call that has a name.
func (s *Server) serveNamed(from int, q transport.Header, name []byte) {
	s.Lock()
	defer s.Unlock()
	if sh := s.shard(shardOf(name)); sh.takeover != nil {
		sh.takeover.calls = append(sh.takeover.calls, earlyCall{from, q, bytes.Clone(name)})
	} else if !s.Closed {
		s.dispatch(sh, from, q, name)
	}
}

func (s *Server) dispatch(sh *shard, from int, q transport.Header, name []byte) {
	switch v := verb(q.Code); {
	case s.table.Permits > 0:
		s.serveSemaphore(from, &q, name)
	case v >= verbEnlist:
		s.serveCondition(from, &q, name)
	default:
		q.B = s.slot(sh, name).id.Index
		s.handle(from, &q)
	}
}

// slot returns the cell of a name, which it makes if need be.
func (s *Server) slot(sh *shard, name []byte) *slot {
	if found := s.byName[string(name)]; found != nil {
		return found
	}
	for s.lastIndex++; s.slots[s.lastIndex] != nil; s.lastIndex++ {
	}
	t := s.table
	made := &slot{At(datatype.NewBytes(t.cellSize), t.g.Size(), t.Readers, s, ID{Index: s.lastIndex}), bytes.Clone(name), sh}
	if sh.needsRepair(name) {
		made.reset(orphaned|dirty, sh.orphanOf)
	}
	store(&s.slots, s.lastIndex, made)
	store(&s.byName, string(name), made)
	return made
}

// reset sets the word of a cell that nobody uses yet.
func (c *Cell) reset(state word, owner int) { c.words[0].Store(uint64(state | word(owner))) }

// Wake implements Waker for the named cells.
func (s *Server) Wake(id ID, rank int, _ bool) { s.Schedule(client{id.Index, rank}) }

func (s *Server) nameOf(index uint32) []byte {
	if found := s.slots[index]; found != nil {
		return found.name
	}
	return nil
}

// forget drops a named cell if a new one would be the same.
func (s *Server) forget(index uint32) {
	found := s.slots[index]
	if found == nil {
		return
	}
	w, sh := found.load(), found.shard
	if !w.idle() && (w.state() != orphaned || w.owner() != sh.orphanOf || !sh.needsRepair(found.name)) || found.hasReaders() {
		return
	}
	if _, _, wanted := found.scan(0); wanted {
		return
	}
	if w.idle() && sh.orphanOf >= 0 {
		s.noteRepaired(sh, digestOf(found.name))
	}
	delete(s.slots, index)
	delete(s.byName, string(found.name))
}
