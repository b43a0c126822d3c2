package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// Under "rmarun -n 4" this prints four lines. With no launcher, the world has one rank.
func ExampleMain() {
	comm.Main(func(world *comm.Comm) error {
		fmt.Println("rank", world.Rank(), "of", world.Size())
		return world.Barrier()
	})
	// Output: rank 0 of 1
}

func ExampleAllreduce() {
	err := comm.Local(4, func(world *comm.Comm) error {
		sum := []int{world.Rank() + 1}
		if err := comm.Allreduce(world, sum, sum, rma.Sum); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(sum)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [10]
}

// A probe tells the length of a message, so that its buffer can be made to fit.
func ExampleProbe() {
	err := comm.Local(2, func(world *comm.Comm) error {
		if world.Rank() == 1 {
			return comm.Send(world, []byte("hello"), 0, 7)
		}
		status, err := comm.Probe[byte](world, comm.AnySource, comm.AnyTag)
		if err != nil {
			return err
		}
		text := make([]byte, status.Count)
		_, err = comm.Recv(world, text, status.Source, status.Tag)
		fmt.Printf("%s from rank %d\n", text, status.Source)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello from rank 1
}

// Each rank passes a value to the next, round a ring.
func ExampleIrecv() {
	err := comm.Local(3, func(world *comm.Comm) error {
		me, size := world.Rank(), world.Size()
		got := make([]int, 1)
		receive, err := comm.Irecv(world, got, (me+size-1)%size, 0)
		if err != nil {
			return err
		}
		if err := comm.Send(world, []int{10 * me}, (me+1)%size, 0); err != nil {
			return err
		}
		if err := receive.Wait(context.Background()); err != nil {
			return err
		}
		if me == 0 {
			fmt.Println(got, "from rank", receive.Status().Source)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [20] from rank 2
}

func ExampleComm_Split() {
	err := comm.Local(6, func(world *comm.Comm) error {
		half, err := world.Split(world.Rank()%2, 0)
		if err != nil {
			return err
		}
		ranks := make([]int, half.Size())
		if err := comm.Gather(half, ranks, []int{world.Rank()}, 0); err != nil {
			return err
		}
		if world.Rank() == 1 {
			fmt.Println(ranks)
		}
		return half.Close()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 3 5]
}

// The survivors of a failure go on with a communicator of their own.
func ExampleComm_Shrink() {
	err := comm.Local(4, func(world *comm.Comm) error {
		if world.Rank() == 0 {
			return errors.New("out of luck")
		}
		c := world
		for {
			count := []int{1}
			err := comm.Allreduce(c, count, count, rma.Sum)
			if err != nil {
				c.Revoke() // frees the ranks that still wait for this one
			}
			worked, err := c.Agree(err == nil)
			if err != nil {
				return err
			}
			if worked {
				if c.Rank() == 0 {
					fmt.Println(count[0], "ranks go on without", world.Failed())
				}
				return nil
			}
			if c, err = c.Shrink(); err != nil {
				return err
			}
		}
	})
	fmt.Println(err)
	// Output:
	// 3 ranks go on without [0]
	// rank 0: out of luck
}

func ExampleWithObserver() {
	report := func(e comm.Event) {
		if e.Rank == 1 {
			fmt.Println(e.Op, "peer", e.Peer, "bytes", e.Bytes)
		}
	}
	err := comm.Local(2, func(world *comm.Comm) error {
		return comm.Bcast(world, make([]float64, 4), 0)
	}, comm.WithObserver(report))
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// comm.Bcast peer 0 bytes 32
	// comm.Close peer -1 bytes 0
}
