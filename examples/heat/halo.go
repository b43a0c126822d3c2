package main

import (
	"context"
	"errors"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/window"
)

// The sides of a strip, which are also its notification slots.
const top, bottom = 0, 1

// halo brings the neighbours' outer rows to a strip. Its window has two sets of two rows, and steps
// use the sets in turn: a neighbour that is a step ahead then overwrites nothing that is still needed.
type halo struct {
	w          *window.Window[float64]
	s          *strip
	peer       [2]int // by side; ProcNull at the plate's edge
	neighbours []int  // the peers that are ranks
	set        int
}

func newHalo(world *comm.Comm, s *strip) (*halo, error) {
	w, err := window.Allocate[float64](world, 4*s.n)
	h := &halo{w: w, s: s, peer: [2]int{comm.ProcNull, comm.ProcNull}}
	for side, rank := range []int{top: world.Rank() - 1, bottom: world.Rank() + 1} {
		if rank >= 0 && rank < world.Size() {
			h.peer[side], h.neighbours = rank, append(h.neighbours, rank)
		}
	}
	return h, err
}

// disp returns where the row from the neighbour on that side arrives.
func (h *halo) disp(side int) int { return (2*h.set + side) * h.s.n }

func (h *halo) put() error {
	return errors.Join(
		h.w.Put(h.s.row(1), h.peer[top], h.disp(bottom)),
		h.w.Put(h.s.row(h.s.rows), h.peer[bottom], h.disp(top)),
	)
}

// unpack copies what has arrived to the strip, and turns to the other set.
func (h *halo) unpack() {
	copy(h.s.row(0), h.w.Local()[h.disp(top):])
	copy(h.s.row(h.s.rows+1), h.w.Local()[h.disp(bottom):])
	h.set = 1 - h.set
}

type method struct {
	name     string
	exchange func(*halo) error
}

var methods = []method{{"fence", byFence}, {"PSCW", byPSCW}, {"notify", byNotify}}

// byFence is the simplest: all ranks wait for each other.
func byFence(h *halo) error {
	return errors.Join(h.w.Fence(window.NoPrecede), h.put(), h.w.Fence(window.NoSucceed))
}

// byPSCW (post, start, complete, wait) waits for the neighbours only.
func byPSCW(h *halo) error {
	return errors.Join(h.w.Post(h.neighbours), h.w.Start(h.neighbours), h.put(), h.w.Complete(), h.w.Wait())
}

// byNotify needs no handshake: each row announces its own arrival.
func byNotify(h *halo) error {
	err := errors.Join(
		h.w.LockAll(window.NoCheck),
		h.w.PutNotify(h.s.row(1), h.peer[top], h.disp(bottom), bottom),
		h.w.PutNotify(h.s.row(h.s.rows), h.peer[bottom], h.disp(top), top),
	)
	for side, peer := range h.peer {
		if err == nil && peer != comm.ProcNull {
			err = h.w.WaitNotify(context.Background(), side, 1)
		}
	}
	return errors.Join(err, h.w.UnlockAll())
}
