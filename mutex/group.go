package mutex

import (
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/lock"
)

// Option configures a group, on the rank that passes it.
type Option func(*config)

type config struct {
	quantum time.Duration
	noFlush bool
}

// NoFlush makes Unlock and RUnlock complete no operation. The program then flushes what the next holder must see.
func NoFlush() Option { return func(c *config) { c.noFlush = true } }

// Quantum lets this rank retake a mutex for up to d before it hands it over, which trades waiting
// time for throughput. A free mutex stays idle for at most d while another rank waits. The default,
// 0, hands over at every Unlock; a negative d is rma.ErrArg.
func Quantum(d time.Duration) Option { return func(c *config) { c.quantum = d } }

// Group is a set of mutexes, each hosted by one rank.
type Group set

// Create makes a group in which this rank hosts count mutexes, at most 2³¹-1. It is collective.
// Counts may differ by rank, and be 0, but not on all ranks. The group works on its own duplicate of c.
func Create(c *comm.Comm, count int, opts ...Option) (*Group, error) {
	s, err := create("mutex.Create", c, count, lock.Config{}, nil, opts)
	return (*Group)(s), err
}

// Mutex returns one of a rank's mutexes. The same arguments give the same pointer.
func (g *Group) Mutex(home, index int) (*Mutex, error) { return (*set)(g).find(home, index) }

// For stripes keys over the group's mutexes, alike on every rank. Two keys may share one, so a goroutine that holds
// one key and locks another may deadlock. For a mutex of each key's own, use [CreateKeyed].
func (g *Group) For(key string) *Mutex { return (*set)(g).stripe(key) }

// Count returns the number of mutexes that a rank hosts, or 0 if there is no such rank.
func (g *Group) Count(home int) int { return (*set)(g).count(home) }

// Free frees the group, once all live ranks have called it. On this rank its mutexes are
// rma.ErrClosed from the start of the call, and one that it still holds counts as a dead holder's.
func (g *Group) Free() error { return (*set)(g).free() }

// Close says that this rank is done with the group, and waits for nobody. Its mutexes are served until
// every rank has closed or freed the group, and one that it still holds counts as a dead holder's. After
// Free or Close it does nothing, so defer it.
func (g *Group) Close() error { return (*set)(g).close() }

// RWGroup is a set of reader-writer mutexes, each hosted by one rank.
type RWGroup set

// CreateRW is [Create] for reader-writer mutexes.
func CreateRW(c *comm.Comm, count int, opts ...Option) (*RWGroup, error) {
	s, err := create("mutex.CreateRW", c, count, lock.Config{Readers: true}, nil, opts)
	return (*RWGroup)(s), err
}

// Mutex returns one of a rank's mutexes. The same arguments give the same pointer.
func (g *RWGroup) Mutex(home, index int) (*RWMutex, error) {
	m, err := (*set)(g).find(home, index)
	return (*RWMutex)(m), err
}

// For stripes keys over the mutexes; see [Group.For].
func (g *RWGroup) For(key string) *RWMutex { return (*RWMutex)((*set)(g).stripe(key)) }

// Count returns the number of mutexes that a rank hosts, or 0 if there is no such rank.
func (g *RWGroup) Count(home int) int { return (*set)(g).count(home) }

// Free is [Group.Free]. This rank's read locks end.
func (g *RWGroup) Free() error { return (*set)(g).free() }

// Close is [Group.Close]. This rank's read locks end.
func (g *RWGroup) Close() error { return (*set)(g).close() }
