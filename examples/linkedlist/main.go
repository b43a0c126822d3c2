// Linkedlist has all ranks append to one list at once. Each node is ordinary Go memory, which the
// rank that made it attaches to a dynamic window.
//
//	rmarun -n 4 linkedlist
package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

const perRank = 50 // nodes

// link points to a node. Attach never returns 0, so the zero link ends the list.
type link struct{ Rank, Disp int64 }

type node struct {
	Value int64
	Next  link
}

type list struct {
	nodes *window.Window[node]
	next  *window.Window[link] // a view of the nodes' Next fields
	// Two nodes on rank 0 with no value: the one before the first, and one whose Next is the last.
	head, tail link
}

func newList(c *comm.Comm) (l list, err error) {
	if l.nodes, err = window.CreateDynamic[node](c); err != nil {
		return l, err
	}
	if l.next, err = window.Field[link](l.nodes, "Next"); err != nil {
		return l, err
	}
	ends := make([]link, 2)
	if c.Rank() == 0 {
		if ends[0], err = l.attach(node{}); err != nil {
			return l, err
		}
		if ends[1], err = l.attach(node{Next: ends[0]}); err != nil {
			return l, err
		}
	}
	err = errors.Join(comm.Bcast(c, ends, 0), l.nodes.LockAll())
	l.head, l.tail = ends[0], ends[1]
	return l, err
}

// attach exposes a copy of n. The window keeps it alive until Free.
func (l list) attach(n node) (link, error) {
	disp, err := l.nodes.Attach([]node{n})
	return link{int64(l.nodes.Rank()), int64(disp)}, err
}

// append atomically makes a new node the last, and then links the old last one to it.
func (l list) append(value int64) error {
	fresh, err := l.attach(node{Value: value})
	if err != nil {
		return err
	}
	last, err := l.next.FetchAndOp(fresh, int(l.tail.Rank), int(l.tail.Disp), rma.Replace)
	if err != nil {
		return err
	}
	return l.next.PutValue(fresh, int(last.Rank), int(last.Disp))
}

// values walks the list. All appends must have been flushed.
func (l list) values() (values []int64, err error) {
	n, err := l.nodes.GetValue(int(l.head.Rank), int(l.head.Disp))
	for err == nil && n.Next != (link{}) {
		n, err = l.nodes.GetValue(int(n.Next.Rank), int(n.Next.Disp))
		values = append(values, n.Value)
	}
	return values, err
}

func main() { comm.Main(run) }

func run(world *comm.Comm) error {
	l, err := newList(world)
	if err != nil {
		return err
	}
	defer l.nodes.Close()
	for i := range perRank {
		if err := l.append(int64(world.Rank()*perRank + i)); err != nil {
			return err
		}
	}
	if err := errors.Join(l.nodes.FlushAll(), world.Barrier()); err != nil {
		return err
	}

	if world.Rank() == 0 {
		values, err := l.values()
		if err != nil {
			return err
		}
		seen := make([]int64, world.Size())
		for _, v := range values {
			if v%perRank != seen[v/perRank] {
				return fmt.Errorf("the value %d is out of order", v)
			}
			seen[v/perRank]++
		}
		if slices.Min(seen) != perRank {
			return fmt.Errorf("the ranks have %v nodes in the list, want %d each", seen, perRank)
		}
		fmt.Printf("ok: the list has all %d nodes, each rank's in order\n", len(values))
	}
	return errors.Join(l.nodes.UnlockAll(), l.nodes.Free())
}
