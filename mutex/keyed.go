package mutex

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// MaxKey is the most bytes in a key of a [Keyed].
const MaxKey = 4096

// Keyed is a mutex for each key: two keys never wait for each other. Every rank hosts a share of the keys, and
// keeps memory only for those that are in use.
//
// A rank that locks a key again keeps it between its holds, until another rank wants it or 10 ms pass without
// one. That makes those locks nearly as fast as a plain mutex's. If it dies then, it counts as a holder. Every
// other lock of a key is a message to its home, which must be running, also on shared memory.
//
// A home that dies may have held any of its keys, even one that no survivor has used. So each of them is
// [ErrOwnerDied] once. The new home remembers at least the last 524,288 that were recovered, in about 40 bytes each;
// an older one may need [Mutex.Recover] again. None of that follows a comm.Comm.Leave.
type Keyed set

// CreateKeyed makes a Keyed. It is collective, and works on its own duplicate of c.
func CreateKeyed(c *comm.Comm, opts ...Option) (*Keyed, error) {
	s, err := create("mutex.CreateKeyed", c, 0, lock.Config{Keyed: true}, nil, opts)
	return (*Keyed)(s), err
}

// For returns the mutex for a key, which is the same on every rank. All results for one key stand for one mutex,
// though they may be different pointers, and may be kept or dropped at any time. Every call on that of a key
// beyond [MaxKey] returns rma.ErrArg.
func (k *Keyed) For(key string) *Mutex {
	s := (*set)(k)
	if s.group() == nil {
		return nil
	}
	if len(key) > MaxKey {
		refusal := fmt.Errorf("%w: a key of %d bytes; the most is %d", rma.ErrArg, len(key), MaxKey)
		return (&home{set: s, rank: -1, incomplete: s.homes[0].incomplete, broken: refusal}).newMutex()
	}
	s.mu.Lock()
	m := s.forKey(key)
	s.mu.Unlock()
	return m
}

// Free is [Group.Free].
func (k *Keyed) Free() error { return (*set)(k).free() }

// Close is [Group.Close].
func (k *Keyed) Close() error { return (*set)(k).close() }

// keys are the handles of a Keyed. One that is not in use is retired, and then passes its calls on to a new one.
type keys struct {
	byKey    map[string]*Mutex
	sweepAt  int // the size at which the next handle is worth a sweep
	largest  int // since byKey was made; a map never shrinks
	sweeper  *time.Timer
	sweeping bool
}

const (
	sweepPeriod = 20 * time.Millisecond
	sweepSlack  = 4096
	retired     = math.MinInt32 / 2 // added to Mutex.pins
)

// forKey returns a key's handle. The caller holds mu.
func (s *set) forKey(key string) *Mutex {
	m := s.keys.byKey[key]
	if m == nil {
		if len(s.keys.byKey) >= s.keys.sweepAt+sweepSlack {
			s.sweep(false)
		}
		first, _ := s.locate(key)
		m = s.addKey(first.latest.Load(), key)
	}
	m.recent = true
	return m
}

func (s *set) addKey(h *home, key string) *Mutex {
	k, m := &s.keys, h.newMutex()
	if m.cell.InitNamed(s.locks, h.rank, 0, lock.Name(h.shard, key)); s.left {
		return m
	}
	if k.byKey == nil {
		k.byKey = map[string]*Mutex{}
	}
	k.byKey[strings.Clone(key)] = m
	if !k.sweeping {
		if k.sweeping = true; k.sweeper == nil {
			k.sweeper = time.AfterFunc(sweepPeriod, s.sweepInTime)
		} else {
			k.sweeper.Reset(sweepPeriod)
		}
	}
	return m
}

// sweepInTime takes at most a hundredth of a core, however many keys are held.
func (s *set) sweepInTime() {
	s.mu.Lock()
	defer s.mu.Unlock()
	began, k := sys.Now(), &s.keys
	s.sweep(true)
	if k.sweeping = len(k.byKey) > 0; k.sweeping {
		k.sweeper.Reset(sweepPeriod + min(100*(sys.Now()-began), time.Duration(len(k.byKey))*10*time.Microsecond))
	}
}

// sweep retires the handles that are not in use. With lenient, it spares those that For has returned since the last.
func (s *set) sweep(lenient bool) {
	k := &s.keys
	k.largest = max(k.largest, len(k.byKey))
	maps.DeleteFunc(k.byKey, func(_ string, m *Mutex) bool {
		spared := m.recent && lenient
		m.recent = false
		return !spared && m.retire()
	})
	if k.sweepAt = 2 * len(k.byKey); len(k.byKey) < k.largest/8 {
		k.byKey, k.largest = maps.Collect(maps.All(k.byKey)), 0
	}
}

// retire reports whether a handle had no call under way, and no hold. Only a call that has pinned it begins one.
func (m *Mutex) retire() bool {
	if !m.pins.CompareAndSwap(0, retired) {
		return false
	}
	if m.cell.Cache.Present() || m.holding.Load() != notHeld {
		m.pins.Add(-retired)
		return false
	}
	return true
}
