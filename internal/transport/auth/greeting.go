package auth

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/rma"
)

// The offsets in a greeting. They are the same in every version, so that any two can name each
// other. Numbers are little-endian, but for the architecture word.
const (
	nonceSize    = 32
	atVersion    = nonceSize
	atTLS        = atVersion + 2
	atArch       = atTLS + 2
	atRank       = atArch + 4
	atServer     = atRank + 4
	atSize       = atServer + 4
	greetingSize = atSize + 4
)

// greeting is what one end says about itself, as sent.
type greeting [greetingSize]byte

func newGreeting(cfg *Config, server int) greeting {
	var g greeting
	rand.Read(g[:nonceSize])
	binary.LittleEndian.PutUint16(g[atVersion:], Version)
	if cfg.TLS {
		g[atTLS] = 1
	}
	word := cfg.Arch.Wire()
	copy(g[atArch:], word[:])
	binary.LittleEndian.PutUint32(g[atRank:], uint32(cfg.Rank))
	binary.LittleEndian.PutUint32(g[atServer:], uint32(server))
	binary.LittleEndian.PutUint32(g[atSize:], uint32(cfg.Size))
	return g
}

// side is a parsed greeting.
type side struct {
	version    uint16
	tls        bool
	arch       arch.Descriptor
	archErr    error
	rank, size uint32
	server     uint32 // the rank that this end takes the server for
}

func (g *greeting) parse() side {
	s := side{
		version: binary.LittleEndian.Uint16(g[atVersion:]),
		tls:     g[atTLS] != 0,
		rank:    binary.LittleEndian.Uint32(g[atRank:]),
		server:  binary.LittleEndian.Uint32(g[atServer:]),
		size:    binary.LittleEndian.Uint32(g[atSize:]),
	}
	s.arch, s.archErr = arch.Parse([4]byte(g[atArch:]))
	return s
}

func (s side) String() string {
	tls := 0
	if s.tls {
		tls = 1
	}
	return fmt.Sprintf("rank %d of %d has protocol version %d, architecture 0x%08x, RMA_TLS=%d",
		s.rank, s.size, s.version, uint32(s.arch), tls)
}

// agree reports what keeps two ends from working together, naming both.
func agree(mine, theirs side, want []arch.Descriptor) error {
	var about string
	switch {
	case mine.version != theirs.version:
		about = "the protocol version"
	case mine.archErr != nil || theirs.archErr != nil:
		about = "what an architecture word is"
	case mine.size != theirs.size || max(mine.rank, theirs.rank) >= mine.size:
		about = "the size of the world"
	case mine.tls != theirs.tls:
		about = "RMA_TLS"
	case want != nil && want[theirs.rank] != theirs.arch:
		about = fmt.Sprintf("the architecture of rank %d, given as 0x%08x at start-up", theirs.rank, uint32(want[theirs.rank]))
	default:
		return nil
	}
	return fmt.Errorf("%w about %s: %v; %v", rma.ErrMismatch, about, mine, theirs)
}
