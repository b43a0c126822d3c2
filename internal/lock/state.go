package lock

import (
	"bytes"
	"encoding/binary"

	"github.com/onesided/onesided/internal/transport"
)

// A Fact is a piece of what moves with a shard. On the wire it is its kind, the 16-bit length of its name,
// its value, and the name.
type Fact struct {
	Kind  FactKind
	Name  []byte
	Value uint64
}

// FactKind says what a Fact means.
type FactKind uint8

// The facts of a report, which are about its sender.
const (
	Writes    FactKind = iota // it holds the mutex
	Repairs                   // it holds it for repair
	Reads                     // the value is the number of its read locks
	Intact                    // it has the mutex cached, so that no other rank can have held it
	Has                       // the value is the number of its permits
	reportEnd                 // the value is 1 if it has closed the group during a hold
	// The facts of a snapshot. The value is a rank.
	shardBegin // the value is one more than shard.orphanOf
	isRepaired // the name ends in a digest
	isOrphan
	mayHold
	snapshotEnd // of all the sender's shards; the value is as reportEnd's
)

const factHead = 1 + 2 + 8

// sendFacts sends facts to a rank, with this one's clock.
func (t *Table) sendFacts(to int, facts []Fact) {
	t.g.Node.Members.Propagate(t.g.World(to))
	var b []byte
	for i, f := range facts {
		b = binary.LittleEndian.AppendUint16(append(b, byte(f.Kind)), uint16(len(f.Name)))
		b = append(binary.LittleEndian.AppendUint64(b, f.Value), f.Name...)
		if i+1 == len(facts) || len(b)+factHead+len(facts[i+1].Name) > transport.MinPayload {
			t.g.Post(to, transport.Header{Kind: kindFacts, X: t.g.Node.Clock.Now()}, b, 0)
			b = b[:0]
		}
	}
}

// decodeFacts reports false if b is malformed.
func (t *Table) decodeFacts(b []byte) (facts []Fact, ok bool) {
	size := uint64(t.g.Size())
	for b = bytes.Clone(b); len(b) >= factHead; {
		f, end := Fact{Kind: FactKind(b[0]), Value: binary.LittleEndian.Uint64(b[3:])}, factHead+int(binary.LittleEndian.Uint16(b[1:]))
		if end > len(b) || !t.isName(b[factHead:end]) || f.Kind > snapshotEnd || f.Kind == Reads && !t.Readers ||
			f.Kind == shardBegin && f.Value > size || f.Kind > shardBegin && f.Value >= size ||
			f.Kind == isRepaired && end != factHead+shardSize+len(digest{}) {
			return nil, false
		}
		f.Name, b = b[factHead:end:end], b[end:]
		facts = append(facts, f)
	}
	return facts, len(b) == 0
}

func (t *Table) isName(name []byte) bool {
	return len(name) >= shardSize && shardOf(name) < uint32(t.g.Size())
}
