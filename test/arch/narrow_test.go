//go:build qemu

package arch

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
	"github.com/onesided/onesided/window"
)

// In each of these programs, rank 1 has 32 bits.
var narrowRoles = map[string]func(*comm.Comm) error{
	"far":      far,
	"unmapped": unmapped,
	"crowded":  crowded,
	"growing":  growing,
}

func TestNarrowRankBesideLargeMemory(t *testing.T) {
	self := newSelf(t)
	for _, c := range []struct{ role, first, second, transport string }{
		{"far", "amd64", "386", "shm"},
		{"far", "amd64", "mips", "tcp"},
		{"unmapped", "amd64", "386", "shm"},
		{"crowded", "386", "386", "shm"},
		{"growing", "386", "386", "shm"},
	} {
		t.Run(c.role+"/"+c.second, func(t *testing.T) {
			self.run(t, []string{c.first, c.second}, c.transport, jobtest.Job{Program: c.role})
		})
	}
}

func refused(what string, err, want error) error {
	if !errors.Is(err, want) {
		return fmt.Errorf("%s: got %w, want %w", what, err, want)
	}
	return nil
}

func same(what string, got []int64, want ...int64) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// onFirst returns n on rank 0, and 0 on the others.
func onFirst(world *comm.Comm, n int) int {
	if world.Rank() == 0 {
		return n
	}
	return 0
}

// visit has rank 1 use every kind of operation on the n elements of rank 0's from disp on.
func visit(w *window.Window[int64], mem []int64, disp, n int) error {
	last, ends := disp+n-1, rma.Vector(2, 1, n-1)
	if err := w.Fence(window.NoSucceed); err != nil {
		return err
	}
	if w.Rank() == 0 {
		if err := w.Fence(window.NoSucceed); err != nil {
			return err
		}
		return same("the owner's view", []int64{mem[0], mem[n-3], mem[n-2], mem[n-1]}, 1, 5, 66, 1<<40+12)
	}
	if err := errors.Join(
		w.Lock(0), w.PutLayout([]int64{1, 2}, rma.Contiguous(2), 0, disp, ends), w.Put([]int64{5, 6}, 0, last-2), w.Flush(0),
		w.AccumulateLayout([]int64{0, 10}, rma.Contiguous(2), 0, disp, ends, rma.Sum),
	); err != nil {
		return err
	}
	added, err1 := w.FetchAndOp(1<<40, 0, last, rma.Sum)
	swapped, err2 := w.CompareAndSwap(6, 66, 0, last-1)
	got := []int64{added, swapped, 0, 0, 0, 0}
	if err := errors.Join(err1, err2, w.GetLayout(got[2:], rma.Contiguous(2), 0, disp, ends), w.Get(got[4:], 0, last-2), w.Flush(0)); err != nil {
		return err
	}
	return errors.Join(
		same("the origin's view", got, 12, 6, 1, 1<<40+12, 5, 66),
		refused("a put past the end", errors.Join(w.Put([]int64{1, 2}, 0, last), w.Unlock(0)), rma.ErrRange),
		w.Fence(window.NoSucceed),
	)
}

// far reaches byte offsets beyond 32 bits. Only the pages that it touches take up memory.
func far(world *comm.Comm) error {
	const n = 5 << 30 / 8
	mem := make([]int64, onFirst(world, n))
	w, err := window.Create(world, mem)
	if err != nil {
		return err
	}
	if w.Len(0) != n {
		return fmt.Errorf("the length is %d", w.Len(0))
	}
	if err := errors.Join(visit(w, mem, 0, n), w.Free()); err != nil {
		return err
	}

	if w, err = window.CreateDynamic[int64](world); err != nil {
		return err
	}
	if world.Rank() == 0 {
		mem[0], mem[n-3], mem[n-2], mem[n-1] = 0, 0, 0, 0
	}
	disp, err := w.Attach(mem)
	where := []int64{int64(disp)}
	if err := errors.Join(err, comm.Bcast(world, where, 0)); err != nil {
		return err
	}
	if err := errors.Join(visit(w, mem, int(where[0]), n), w.Free()); err != nil {
		return err
	}
	return uncountable(world)
}

// uncountable has more elements than a 32-bit rank can count.
func uncountable(world *comm.Comm) error {
	mem := make([]byte, onFirst(world, 3<<20)*1024)
	w, err := window.Create(world, mem)
	if err != nil {
		return err
	}
	if bits.UintSize == 32 && w.Len(0) != math.MaxInt {
		return fmt.Errorf("the length is %d", w.Len(0))
	}
	dynamic, err := window.CreateDynamic[byte](world)
	if err != nil {
		return err
	}
	if world.Rank() == 0 {
		_, err = dynamic.Attach(mem)
		err = refused("Attach", err, rma.ErrNoMemory)
	}
	return errors.Join(err, dynamic.Free(), w.Free())
}

// unmapped has more memory than a 32-bit rank may map: operations work, and loads are refused.
func unmapped(world *comm.Comm) error {
	const n = 1025 << 20 / 8
	_, err := window.Allocate[int64](world, world.Rank()*math.MaxInt32)
	if err := refused("Allocate", err, rma.ErrNoMemory); err != nil {
		return err
	}
	return unmappable(world, n)
}

// crowded leaves rank 1 too little address space for the memory of a rank like itself.
func crowded(world *comm.Comm) error {
	const step = 64 << 20
	var taken [][]byte
	for world.Rank() == 1 {
		mem, err := unix.Mmap(-1, 0, step, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err != nil {
			if err := unix.Munmap(taken[0]); err != nil { // for the runtime
				return err
			}
			break
		}
		taken = append(taken, mem)
	}
	return unmappable(world, 3*step/8)
}

func unmappable(world *comm.Comm, n int) error {
	_, err := window.AllocateShared[int64](world, onFirst(world, n))
	if err := refused("AllocateShared", err, rma.ErrNoMemory); err != nil {
		return err
	}
	w, err := window.Allocate[int64](world, onFirst(world, n))
	if err != nil {
		return err
	}
	if world.Rank() == 1 {
		_, err = w.Shared(0)
		err = refused("Shared", err, rma.ErrNoMemory)
	}
	return errors.Join(err, visit(w, w.Local(), 0, n), w.Free())
}

// growing makes windows of ever other sizes, one at a time, that together exceed the address space.
func growing(world *comm.Comm) error {
	for _, mib := range []int{160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 100} {
		n := mib << 20 / 8
		w, err := window.Allocate[int64](world, onFirst(world, n))
		if err != nil {
			return err
		}
		if err := errors.Join(visit(w, w.Local(), 0, n), w.Free()); err != nil {
			return err
		}
	}
	return nil
}
