package mutex

import (
	"context"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/node"
)

// manner returns how this rank is to wait. It watches the word, unless that takes the network, slows
// a holder's long turn, or takes a context switch from each of the many turns before its own.
func (m *Mutex) manner() lock.Flags {
	switch s := m.home.set; {
	case s.byRDMA || s.quantum != 0:
		return lock.Asleep
	case s.g.Node.NapBeyond() > 0 && m.cell.Far(int(m.rank), s.g.Node.NapBeyond()):
		return lock.Asleep | lock.Early
	}
	return 0
}

// await needs the gate. Its result is not Busy.
func (m *Mutex) await(ctx context.Context, mode lock.Mode) (outcome, error) {
	s, d, rank := m.home.set, m.details(), int(m.rank)
	flags := m.manner()
	asleep, naps := flags&lock.Asleep != 0, flags&lock.Early != 0
	before := d.news.Load()
	// A wait behind a goroutine of this rank lies within the rank's turn, and must not renew it.
	withinTurn := s.quantum != 0 && !s.byRDMA && m.cell.Owned(rank)
	m.cell.Enqueue(rank, mode, flags)
	w := s.g.Node.Wait(m.key(), m.purpose())
	defer w.End()
	if s.quantum != 0 && !s.byRDMA && m.cell.Far(rank, 0) { // a whole turn comes first
		w.Tire()
	}
	for seen := before - 1; ; {
		if err := m.home.err(); err != nil {
			return outcome{}, err // the cell is of no more use to anybody
		}
		if w.Sleepy() && !asleep {
			m.cell.Sleep(rank)
			asleep, seen = true, d.news.Load()-1
		}
		if news := d.news.Load(); news != seen || !asleep {
			seen = news
			if result := m.cell.Step(rank, mode); result != lock.Busy || m.cell.Err() != nil {
				if s.quantum != 0 && result == lock.Granted && !m.cell.Reserved(rank) {
					d.turn.grant(withinTurn)
				}
				return outcomeOf(&m.cell, result), m.cellErr()
			}
		}
		if naps {
			naps = false
			w.FutexWait(func() bool { return d.news.Load() == before && m.home.err() == nil })
		} else if err := w.Pause(ctx); err != nil {
			if m.home.err() == nil {
				m.cell.Cancel(rank)
			}
			return outcome{}, err
		}
	}
}

func (m *Mutex) key() node.Key {
	return node.Key{Object: m.home.set.g.ID, Index: uint64(m.home.rank)<<32 | uint64(m.index)}
}

func (m *Mutex) purpose() node.Purpose {
	return node.Purpose{What: "a mutex", Peer: m.home.set.g.World(m.home.rank), Detail: (*waker)(m)}
}
