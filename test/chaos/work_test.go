//go:build chaos

package chaos

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
)

// The elements of the data window. The mutex guards the first three.
const (
	atCount = iota
	atCopy  // of the count, written after it
	atStamp // the last writer's token
	atTickets
	atCanary // only a lost rank writes it
	atVector

	vectorLength = 16 << 10
)

var ones = slices.Repeat([]int64{1}, vectorLength)

func (r *rank) put(at int, v int64) error {
	return cmp.Or(r.data.PutValue(v, r.Keeper, at), r.data.Flush(r.Keeper))
}

func (r *rank) guarded() (state [atStamp + 1]int64, err error) {
	err = cmp.Or(r.data.Get(state[:], r.Keeper, 0), r.data.Flush(r.Keeper))
	return state, err
}

// stamp records a writer's token. It sees any write of an earlier holder's that lands too late.
func (r *rank) stamp(token, previous int64) error {
	found, err := r.data.FetchAndOp(token, r.Keeper, atStamp, rma.Replace)
	expect(err != nil || found == previous && found < token, "two holders: token %d found %d, and had read %d", token, found, previous)
	return err
}

// acquire takes the mutex in one of three ways, and has it repaired if need be.
func (r *rank) acquire(lock func(context.Context) error, try func() (bool, error)) error {
	for {
		var err error
		held := false
		switch r.IntN(4) {
		case 0:
			held, err = try()
		case 1:
			ctx, cancel := context.WithTimeout(context.Background(), time.Microsecond<<r.IntN(11))
			err = lock(ctx)
			if cancel(); errors.Is(err, context.DeadlineExceeded) {
				continue
			}
			held = err == nil
		default:
			err = lock(context.Background())
			held = err == nil
		}
		if errors.Is(err, mutex.ErrOwnerDied) {
			err = r.recover()
		}
		if held || err != nil {
			return err
		}
	}
}

func (r *rank) recover() error {
	if r.Spot == repairing && r.me != r.Dweller && !r.lost(r.Dweller) && !r.lost(r.Keeper) {
		time.Sleep(10 * time.Millisecond) // the first repair is the dweller's
		return nil
	}
	var failure error
	err := r.mutex.Recover(context.Background(), func(dead int) error {
		failure = r.repair(dead)
		return failure
	})
	return cmp.Or(failure, err)
}

func (r *rank) repair(dead int) error {
	expect(r.lost(dead), "repair runs before rank %d is cut off", dead)
	token, err := r.mutex.Token()
	if err != nil {
		return err
	}
	state, err := r.guarded()
	if err != nil {
		return err
	}
	r.turns = max(r.turns, r.After)
	r.pass(repairing)
	if err = cmp.Or(r.put(atCopy, state[atCount]), r.stamp(int64(token), state[atStamp])); err == nil {
		say(saysRepaired, int64(dead))
	}
	return err
}

// write adds one to the count with plain gets and puts, so that a second holder would repeat a value.
func (r *rank) write() error {
	if err := r.acquire(r.mutex.Lock, r.mutex.TryLock); err != nil {
		return err
	}
	count, token, err := r.increment()
	if err == nil {
		say(saysCount, count, token)
	}
	return cmp.Or(r.mutex.Unlock(), err)
}

func (r *rank) increment() (count, token int64, err error) {
	drawn, err := r.mutex.Token()
	if err != nil {
		return 0, 0, err
	}
	state, err := r.guarded()
	if err != nil {
		return 0, 0, err
	}
	expect(state[atCount] == state[atCopy], "a writer sees data that needs repair: %v", state)
	count, token = state[atCount]+1, int64(drawn)
	if err := r.put(atCount, count); err != nil {
		return 0, 0, err
	}
	r.pass(writing)
	// A holder that was lost meanwhile takes no notice of errors, and so tries all its writes.
	return count, token, cmp.Or(r.put(atCount, count), r.put(atCopy, count), r.stamp(token, state[atStamp]))
}

func (r *rank) read() error {
	rw, ok := r.mutex.(*mutex.RWMutex)
	if !ok {
		return nil
	}
	if err := r.acquire(rw.RLock, rw.TryRLock); err != nil {
		return err
	}
	before, first := r.guarded()
	r.pass(reading)
	after, second := r.guarded()
	err := cmp.Or(rw.RUnlock(), first, second)
	expect(err != nil || before == after && after[atCount] == after[atCopy], "a reader sees a writer: %v, then %v", before, after)
	return err
}

func (r *rank) drawTicket() error {
	ticket, err := r.data.FetchAndOp(1, r.Keeper, atTickets, rma.Sum)
	if err == nil {
		say(saysTicket, ticket+1)
	}
	return err
}

// accumulate adds one to every element of the vector. A dweller does nothing else until the fault.
func (r *rank) accumulate() error {
	dwells := r.dwellsAt(accumulating)
	if dwells {
		say(saysAt)
	}
	for again := dwells || r.IntN(4) == 0; again; again = dwells && !r.told(orderGo) && !r.told(orderCalm) {
		if err := cmp.Or(r.data.Accumulate(ones, r.Keeper, atVector, rma.Sum), r.data.Flush(r.Keeper)); err != nil {
			return err
		}
		say(saysAccumulated)
	}
	return nil
}

func (r *rank) updateInEpoch() error {
	if err := r.counter.Lock(r.Keeper); err != nil {
		return err
	}
	value, err := r.counter.GetValue(r.Keeper, 0)
	if err == nil {
		r.pass(inEpoch)
		err = r.counter.PutValue(value+1, r.Keeper, 0)
	}
	if err = cmp.Or(r.counter.Unlock(r.Keeper), err); err == nil {
		say(saysEpoch, value+1)
	}
	return err
}
