package main

import (
	"context"
	"errors"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/window"
)

var methods = []struct {
	name     string
	exchange func(*tile) error
}{{"messages", byMessages}, {"fence", byFence}, {"PSCW", byPSCW}, {"notify", byNotify}}

// byMessages passes an edge in each direction, and takes the halo from the rank on the other side.
func byMessages(t *tile) (err error) {
	for i, d := range t.directions {
		_, failure := comm.SendrecvLayout(t.grid.Comm, t.cells(), d.edge, d.to, i, t.cells(), d.halo, d.from, i)
		err = errors.Join(err, failure)
	}
	return err
}

func (t *tile) put() (err error) {
	for _, d := range t.directions {
		err = errors.Join(err, t.w.PutLayout(t.cells(), d.edge, d.to, t.now, d.halo))
	}
	return err
}

// byFence is the simplest one-sided way: all ranks wait for each other.
func byFence(t *tile) error {
	return errors.Join(t.w.Fence(window.NoPrecede), t.put(), t.w.Fence(window.NoSucceed))
}

// byPSCW (post, start, complete, wait) waits for the neighbours only.
func byPSCW(t *tile) error {
	return errors.Join(t.w.Post(t.neighbours), t.w.Start(t.neighbours), t.put(), t.w.Complete(), t.w.Wait())
}

// byNotify needs no handshake: each edge is followed by word of its arrival.
func byNotify(t *tile) error {
	err := errors.Join(t.w.LockAll(window.NoCheck), t.put(), t.w.FlushAll())
	for slot, d := range t.directions {
		err = errors.Join(err, t.w.PutNotify(nil, d.to, 0, slot))
	}
	for slot, d := range t.directions {
		if err == nil && d.from != comm.ProcNull {
			err = t.w.WaitNotify(context.Background(), slot, 1)
		}
	}
	return errors.Join(err, t.w.UnlockAll())
}
