package mutex

import (
	"context"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/rma"
)

// This file takes a rank's steps on a cell itself, or hands them to the home's agent.

type outcome struct {
	result lock.Result
	holder int    // if OwnerDied, the dead rank, or -1 during its repair; if Busy, the holder, or -1
	token  uint64 // drawn with a grant, or 0
}

func (o outcome) err() error {
	if o.result == lock.OwnerDied {
		return &rma.Error{Op: "mutex", Rank: o.holder, Err: ErrOwnerDied}
	}
	return nil
}

func outcomeOf(cell *lock.Cell, result lock.Result) outcome {
	o := outcome{result: result, holder: -1}
	if result != lock.Granted {
		if holder, died := cell.Holder(); died || result == lock.Busy {
			o.holder = holder
		}
	}
	return o
}

func (m *Mutex) cellErr() error {
	if m.cell.Err() != nil {
		return m.home.set.g.Node.AwaitLoss(m.home.set.g.World(m.home.rank))
	}
	return nil
}

func (m *Mutex) try(mode lock.Mode) (o outcome, err error) {
	if m.home.proxied() {
		o, err = m.ask(context.Background(), verbTry, mode, 0)
	} else {
		o = outcomeOf(&m.cell, m.cell.TryHard(int(m.rank), mode))
		err = m.cellErr()
	}
	// This rank may hear of a death before the home does.
	if err == nil && o.result == lock.Busy && o.holder >= 0 && m.home.set.g.Gone(o.holder) != nil {
		o.result, err = lock.OwnerDied, m.home.err()
	}
	return o, err
}

// whyBusy returns the error, if any, of a TryLock that another goroutine of this rank keeps out.
func (m *Mutex) whyBusy() (err error) {
	var o outcome
	switch holding := m.holding.Load(); {
	case holding == locked || holding == tokenDrawn:
	case m.home.proxied():
		o, err = m.ask(context.Background(), verbHolder, lock.Write, 0)
	case m.cell.Dirty():
		o = outcomeOf(&m.cell, lock.OwnerDied)
	}
	if err != nil {
		return err
	}
	return o.err()
}

// acquire needs the gate. Its result is not Busy.
func (m *Mutex) acquire(ctx context.Context, mode lock.Mode) (outcome, error) {
	if m.home.proxied() {
		m.returnToPlace()
		return m.ask(ctx, verbAcquire, mode, 0)
	}
	if result := m.cell.Try(int(m.rank), mode); result != lock.Busy {
		return outcomeOf(&m.cell, result), m.cellErr()
	}
	return m.await(ctx, mode)
}

// release needs the gate.
func (m *Mutex) release() error {
	quantum := m.home.set.quantum
	switch {
	case m.home.proxied() && quantum != 0:
		return m.tell(verbPark, quantum)
	case m.home.proxied():
		return m.releaseFromPlace()
	}
	m.releaseCell()
	return m.cellErr()
}

// releaseCell is for the one goroutine that ends a hold.
func (m *Mutex) releaseCell() {
	if m.home.set.quantum != 0 && m.keepTurn() {
		return
	}
	if m.home.remote == nil && m.cell.Drop() {
		return
	}
	if m.cell.Release(int(m.rank)); m.home.set.g.Node.NapBeyond() > 0 {
		m.cell.WakeEarly()
	}
}
