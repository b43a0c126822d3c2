//go:build linux

package faults

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// On one host the kernel copies long transfers between processes, where it is willing to.
var copies = map[string]program{
	"a-buffer-reused-after-Close":   {ranks: 2, body: reuseAfterClose},
	"Close-during-long-messages":    {ranks: 2, body: closeDuringLongMessages},
	"messages-outlive-their-sender": {ranks: 2, only: "shm", keepGoing: true, body: outliveTheSender},
	"short-and-long-puts":           {ranks: 2, body: putShortAndLong},
	"a-kernel-that-refuses": {ranks: 2, only: "shm", body: func(c *comm.Comm) error {
		check(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
		if unix.Geteuid() == 0 { // root may copy from anybody
			check(c.Barrier(), unix.Setresuid(1<<20, 1<<20, 1<<20))
		}
		return putShortAndLong(c)
	}},
}

// longCount ints are too many to be sent before their receive.
const longCount = 1<<16 + 8

func reuseAfterClose(world *comm.Comm) error {
	for range 40 { // the receiver tries both of its ways
		c, data := must(world.Dup()), slices.Repeat([]int{1}, longCount)
		if world.Rank() == 0 {
			request := must(comm.Isend(c, data, 1, 0))
			check(c.Close())
			<-request.Done()
			clear(data)
		}
		if check(world.Barrier()); world.Rank() == 1 {
			_, err := comm.Recv(c, data, 0, 0)
			expect(errors.Is(err, rma.ErrClosed), "the receive of a withdrawn message gave %v", err)
			check(c.Close())
		}
	}
	return nil
}

// outliveTheSender receives from the send buffer of a rank that has died, which is unmapped after the last message.
func outliveTheSender(c *comm.Comm) error {
	const count, messages = 12_000, 5
	for data, done := make([]int, count), false; !done; { // until the receiver has mapped that buffer
		request := must(comm.Isend(c, data, 1-c.Rank(), 0))
		done = must(c.Agree(must(request.Test())))
		check(errOf(comm.Recv(c, make([]int, count), 1-c.Rank(), 0)), request.Wait(forever))
	}
	if check(c.Barrier()); c.Rank() == 1 {
		for tag := range messages {
			check(comm.Send(c, slices.Repeat([]int{tag + 1}, count), 0, tag))
		}
		return killSelf(c)
	}
	is(errOf(comm.Recv[int](c, nil, 1, messages)), rma.ErrRankFailed)
	for tag := range messages {
		got := make([]int, count)
		check(errOf(comm.Recv(c, got, 1, tag)))
		expect(slices.Equal(got, slices.Repeat([]int{tag + 1}, count)), "message %d is wrong", tag)
	}
	return nil
}

// putShortAndLong has each epoch overwrite the last, with a put that takes the other way.
func putShortAndLong(c *comm.Comm) error {
	w, other := must(window.Create(c, make([]int, longCount))), 1-c.Rank()
	defer w.Close()
	got := make([]int, longCount)
	check(w.Fence())
	for i, end := 1, time.Now().Add(time.Second); ; i++ {
		want := slices.Repeat([]int{i}, longCount)
		check(w.PutValue(-i, other, 0), w.Fence(), w.Put(want, other, 0), w.Fence())
		expect(slices.Equal(w.Local(), want), "round %d: an older put came last", i)
		check(w.Fence(), w.PutValue(-i, other, 0), w.Fence(), w.Get(got, other, 0), w.Fence())
		expect(got[0] == -i && slices.Equal(got[1:], want[1:]), "round %d: a get has passed a put", i)
		check(errOf(comm.Sendrecv(c, want, other, 0, got, other, 0)))
		expect(slices.Equal(got, want), "round %d: a wrong message", i)
		if !must(c.Agree(i < 200 && time.Now().Before(end))) {
			return nil
		}
	}
}

// closeDuringLongMessages checks that a message is whole, and that no part of one lands after its receive has failed.
func closeDuringLongMessages(world *comm.Comm) error {
	for round := range 60 {
		c, data := must(world.Dup()), make([]int, longCount)
		closed := make(chan error, 1)
		time.AfterFunc(time.Duration(round*(1+world.Rank())%17)*50*time.Microsecond, func() { closed <- c.Close() })
		var err error
		for i := 1; err == nil; i++ {
			if want := slices.Repeat([]int{i}, longCount); world.Rank() == 0 {
				err = comm.Send(c, want, 1, 0)
				clear(want)
			} else if _, err = comm.Recv(c, data, 0, 0); err == nil {
				expect(slices.Equal(data, want), "message %d is wrong", i)
			}
		}
		is(err, rma.ErrClosed)
		clear(data)
		check(<-closed, world.Barrier())
		expect(slices.Max(data) == 0, "data has landed after the receive")
	}
	return nil
}
