package contend

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// The baselines are what a program would write with package window alone. Each constructor is collective, and
// returns n locks, placed as Hosted says, and the function that frees them.

// A spinLock is a word that ranks compare and swap until they win.
type spinLock struct {
	w          *window.Window[int64]
	home, disp int
}

// SpinLocks makes compare-and-swap spin locks.
func SpinLocks(c *comm.Comm, n int) (locks []Locker, free func() error, err error) {
	w, err := window.Allocate[int64](c, spacing*Hosted(c, n))
	if err != nil {
		return nil, nil, err
	}
	for i := range n {
		locks = append(locks, &spinLock{w, i % c.Size(), i / c.Size() * spacing})
	}
	return locks, func() error { return errors.Join(w.UnlockAll(), w.Free()) }, w.LockAll()
}

func (l *spinLock) Lock(context.Context) error {
	for tries := 1; ; tries++ {
		if found, err := l.w.CompareAndSwap(0, 1, l.home, l.disp); found == 0 || err != nil {
			return err
		}
		if tries%64 == 0 { // the holder may need this core
			runtime.Gosched()
			sys.Yield()
		}
	}
}

func (l *spinLock) Unlock() error {
	_, err := l.w.FetchAndOp(0, l.home, l.disp, rma.Replace)
	return err
}

// An mpixLock is MPIX_Mutex's algorithm. A rank sets its byte and reads the others' in one epoch. If any is
// set, it waits for a message from the rank that unlocks before it.
type mpixLock struct {
	*mpixGroup
	number int
	local  sync.Mutex // admits one goroutine of the rank
}

type mpixGroup struct {
	c     *comm.Comm
	w     *window.Window[byte]
	epoch sync.Mutex // guards bytes too
	bytes []byte
}

// MPIXLocks makes locks with MPIX_Mutex's algorithm.
func MPIXLocks(c *comm.Comm, n int) (locks []Locker, free func() error, err error) {
	g := &mpixGroup{bytes: make([]byte, c.Size())}
	if g.c, err = c.Dup(); err == nil {
		g.w, err = window.Allocate[byte](c, c.Size()*Hosted(c, n))
	}
	for i := range n {
		locks = append(locks, &mpixLock{mpixGroup: g, number: i})
	}
	return locks, func() error { return errors.Join(g.w.Free(), g.c.Close()) }, err
}

// announce sets this rank's byte, and returns the next rank whose own is set, or -1.
func (l *mpixLock) announce(mine byte) (next int, err error) {
	l.epoch.Lock()
	defer l.epoch.Unlock()
	me, size := l.c.Rank(), l.c.Size()
	home, at := l.number%size, l.number/size*size
	err = cmp.Or(l.w.Lock(home), l.w.PutValue(mine, home, at+me), l.w.Get(l.bytes[:me], home, at), l.w.Get(l.bytes[me+1:], home, at+me+1), l.w.Unlock(home))
	for d := 1; d < size; d++ {
		if l.bytes[(me+d)%size] != 0 {
			return (me + d) % size, err
		}
	}
	return -1, err
}

func (l *mpixLock) Lock(context.Context) error {
	l.local.Lock()
	other, err := l.announce(1)
	if other >= 0 && err == nil {
		_, err = comm.Recv[byte](l.c, nil, comm.AnySource, l.number)
	}
	return err
}

func (l *mpixLock) Unlock() error {
	defer l.local.Unlock()
	next, err := l.announce(0)
	if next >= 0 && err == nil {
		err = comm.Send[byte](l.c, nil, next, l.number)
	}
	return err
}
