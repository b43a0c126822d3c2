package window_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// ranks runs body on n ranks in this process. A program for a launcher gives body to comm.Main.
func ranks(n int, body func(world *comm.Comm) error) {
	if err := comm.Local(n, body); err != nil {
		log.Fatal(err)
	}
}

// Between two fences, each rank puts its square into its own element at rank 0.
func Example() {
	ranks(4, func(world *comm.Comm) error {
		w, err := window.Allocate[int64](world, world.Size())
		if err != nil {
			return err
		}
		defer w.Close()
		me := world.Rank()
		if err := errors.Join(w.Fence(), w.PutValue(int64(me*me), 0, me), w.Fence()); err != nil {
			return err
		}
		if me == 0 {
			fmt.Println(w.Local())
		}
		return w.Free()
	})
	// Output: [0 1 4 9]
}

// Rank 1 reads a slice of rank 0's, which takes no part in that.
func ExampleCreate() {
	ranks(2, func(world *comm.Comm) error {
		var primes []int32
		if world.Rank() == 0 {
			primes = []int32{2, 3, 5, 7, 11}
		}
		w, err := window.Create(world, primes)
		if err != nil {
			return err
		}
		defer w.Close()
		if world.Rank() == 1 {
			dst := make([]int32, 3)
			if err := errors.Join(w.LockShared(0), w.Get(dst, 0, 2), w.Unlock(0)); err != nil {
				return err
			}
			fmt.Println(dst)
		}
		return w.Free()
	})
	// Output: [5 7 11]
}

// Ranks of one host store to their own parts, and load all of them as one slice.
func ExampleAllocateShared() {
	ranks(3, func(world *comm.Comm) error {
		host, err := world.SplitShared()
		if err != nil {
			return err
		}
		w, err := window.AllocateShared[byte](host, 2)
		if err != nil {
			return err
		}
		defer w.Close()
		copy(w.Local(), fmt.Sprint("r", host.Rank()))
		all, err := w.SharedAll()
		if err := errors.Join(err, w.Fence()); err != nil {
			return err
		}
		if host.Rank() == 0 {
			fmt.Println(string(all))
		}
		return errors.Join(w.Free(), host.Close())
	})
	// Output: r0r1r2
}

// Rank 0 exposes memory after the window was made, and tells the others where it is.
func ExampleCreateDynamic() {
	ranks(3, func(world *comm.Comm) error {
		w, err := window.CreateDynamic[float64](world)
		if err != nil {
			return err
		}
		defer w.Close()
		total, disp := []float64{0}, 0
		if world.Rank() == 0 {
			if disp, err = w.Attach(total); err != nil {
				return err
			}
		}
		where := []int64{int64(disp)}
		if err := comm.Bcast(world, where, 0); err != nil {
			return err
		}
		if err := errors.Join(w.Fence(), w.Accumulate([]float64{0.5}, 0, int(where[0]), rma.Sum), w.Fence()); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(total)
		}
		return w.Free()
	})
	// Output: [1.5]
}

// All ranks add to one field of a struct, and leave the other alone.
func ExampleField() {
	type cell struct {
		Mass float64
		Hits int64
	}
	ranks(3, func(world *comm.Comm) error {
		cells := []cell{{Mass: 1.5}, {Mass: 2.5}}
		w, err := window.Create(world, cells)
		if err != nil {
			return err
		}
		defer w.Close()
		hits, err := window.Field[int64](w, "Hits")
		if err != nil {
			return err
		}
		if err := errors.Join(w.Fence(), hits.Accumulate([]int64{1, 10}, 0, 0, rma.Sum), w.Fence()); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Printf("%+v\n", cells)
		}
		return w.Free()
	})
	// Output: [{Mass:1.5 Hits:3} {Mass:2.5 Hits:30}]
}

// Each rank draws a ticket from a counter at rank 0. No two get the same.
func ExampleWindow_FetchAndOp() {
	ranks(3, func(world *comm.Comm) error {
		w, err := window.Allocate[int64](world, 1)
		if err != nil {
			return err
		}
		defer w.Close()
		if err := w.LockAll(); err != nil {
			return err
		}
		ticket, err := w.FetchAndOp(1, 0, 0, rma.Sum)
		if err != nil {
			return err
		}
		fmt.Println("ticket", ticket)
		return errors.Join(w.UnlockAll(), w.Free())
	})
	// Unordered output:
	// ticket 0
	// ticket 1
	// ticket 2
}

// The first rank to replace the 0 wins.
func ExampleWindow_CompareAndSwap() {
	ranks(3, func(world *comm.Comm) error {
		w, err := window.Allocate[int32](world, 1)
		if err != nil {
			return err
		}
		defer w.Close()
		if err := w.LockAll(); err != nil {
			return err
		}
		found, err := w.CompareAndSwap(0, int32(1+world.Rank()), 0, 0)
		if err != nil {
			return err
		}
		fmt.Println("won:", found == 0)
		return errors.Join(w.UnlockAll(), w.Free())
	})
	// Unordered output:
	// won: true
	// won: false
	// won: false
}

// Rank 1 writes the middle column of a 3×3 matrix at rank 0. Only these two ranks synchronise.
func ExampleWindow_PutLayout() {
	ranks(2, func(world *comm.Comm) error {
		w, err := window.Allocate[int32](world, 9)
		if err != nil {
			return err
		}
		defer w.Close()
		if world.Rank() == 1 {
			src, column := []int32{1, 2, 3}, rma.Vector(3, 1, 3)
			return errors.Join(w.Start([]int{0}), w.PutLayout(src, rma.Contiguous(3), 0, 1, column), w.Complete(), w.Free())
		}
		if err := errors.Join(w.Post([]int{1}), w.Wait()); err != nil {
			return err
		}
		fmt.Println(w.Local())
		return w.Free()
	})
	// Output: [0 1 0 0 2 0 0 3 0]
}

// Rank 0 learns that data has arrived, with no flush and no message.
func ExampleWindow_PutNotify() {
	const slot = 0
	ranks(2, func(world *comm.Comm) error {
		w, err := window.Allocate[byte](world, 5)
		if err != nil {
			return err
		}
		defer w.Close()
		if world.Rank() == 1 {
			return errors.Join(w.LockAll(), w.PutNotify([]byte("hello"), 0, 0, slot), w.UnlockAll(), w.Free())
		}
		if err := w.WaitNotify(context.Background(), slot, 1); err != nil {
			return err
		}
		fmt.Println(string(w.Local()))
		return w.Free()
	})
	// Output: hello
}

// A request completes one operation, and leaves the epoch open.
func ExampleWindow_RGet() {
	ranks(2, func(world *comm.Comm) error {
		w, err := window.Create(world, []int64{int64(100 + world.Rank())})
		if err != nil {
			return err
		}
		defer w.Close()
		if err := w.LockAll(); err != nil {
			return err
		}
		dst := make([]int64, 1)
		req, err := w.RGet(dst, 1-world.Rank(), 0)
		if err := errors.Join(err, req.Wait(context.Background())); err != nil {
			return err
		}
		fmt.Println("rank", world.Rank(), "got", dst)
		return errors.Join(w.UnlockAll(), w.Free())
	})
	// Unordered output:
	// rank 0 got [101]
	// rank 1 got [100]
}

// A mistake is an error at the origin, and the window stays usable.
func Example_misuse() {
	ranks(1, func(world *comm.Comm) error {
		w, err := window.Allocate[int64](world, 4)
		if err != nil {
			return err
		}
		defer w.Close()
		fmt.Println(errors.Is(w.PutValue(1, 0, 0), rma.ErrEpoch))
		if err := w.Lock(0); err != nil {
			return err
		}
		fmt.Println(w.Put([]int64{1, 2}, 0, 3))
		return errors.Join(w.Unlock(0), w.Free())
	})
	// Output:
	// true
	// window.Put: rank 0: out of range: 2 elements at offset 3 of a window of 4
}
