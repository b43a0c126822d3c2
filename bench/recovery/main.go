// Command recovery measures how soon a waiter learns that a mutex's holder, or its home, was killed.
// Run it with -help for its flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
)

const about = `
Each trial is a job of three ranks on this machine: a mutex's home, its holder, and a waiter that
kills the holder with SIGKILL. Or else the holder is the home, and hosts 100,000 mutexes. Prints Go
benchmark lines with the median and the worst time from the kill to Lock's ErrOwnerDied, and to the
next Lock, after Recover.`

func main() { harness.Main("recovery", run) }

// The ranks of a trial.
const (
	home = iota
	waiter
	holder
	ranks
)

// stages name the times that a trial prints, in their order.
var stages = []string{"OwnerDied", "Relocked"}

func run(ctx context.Context, args []string, stdout, _ io.Writer) error {
	var (
		transports []string
		trials     int
		settle     time.Duration
	)
	fs := flag.NewFlagSet("recovery", flag.ContinueOnError)
	harness.Var(fs, &transports, "transport", "shm,tcp", harness.List(harness.OneOf("shm", "tcp", "ib")), "`transports` to try")
	harness.Var(fs, &trials, "trials", "21", harness.Count(10000), "`number` of kills on each transport")
	harness.Var(fs, &settle, "settle", "50ms", harness.Duration(0), "`time` for which the waiter has waited before the kill")
	if err := harness.Parse(fs, args, about, stdout); err != nil {
		return err
	}
	if harness.IsRank() {
		victim, err := harness.Part()
		if err == nil {
			comm.Main(func(world *comm.Comm) error { return trial(ctx, world, victim == "home", settle, stdout) })
		}
		return err
	}
	for _, transport := range transports {
		job := harness.Job{Placement: harness.Placement{Transport: transport}, Ranks: ranks, Args: args, KeepGoing: true}
		for _, victim := range []string{"holder", "home"} {
			if err := measure(ctx, job.ForPart(victim), victim, trials, stdout); err != nil {
				return fmt.Errorf("%s: %w", transport, err)
			}
		}
	}
	return nil
}

func measure(ctx context.Context, job harness.Job, victim string, trials int, out io.Writer) error {
	times := make([][]float64, len(stages))
	for range trials {
		text, err := job.Output(ctx)
		if err != nil {
			return err
		}
		var noticed, recovered float64
		if _, err := fmt.Sscan(text, &noticed, &recovered); err != nil {
			return fmt.Errorf("the waiter printed %q: %w", text, err)
		}
		times[0], times[1] = append(times[0], noticed), append(times[1], recovered)
	}
	for i, stage := range stages {
		line := result.Line{Name: stage + "/killed=" + victim + "/transport=" + job.Transport, N: int64(trials)}
		if _, err := fmt.Fprintln(out, line.With(result.Median(times[i]), result.Time).With(slices.Max(times[i]), "worst-ns")); err != nil {
			return err
		}
	}
	return nil
}

// trial is one rank's part.
func trial(ctx context.Context, world *comm.Comm, holderIsHome bool, settle time.Duration, out io.Writer) error {
	host, count := home, 1
	if holderIsHome {
		host, count = holder, 100_000
	}
	group, err := mutex.Create(world, count)
	if err != nil {
		return err
	}
	for i := 1; i < count; i++ { // each handle is work for a move
		if _, err := group.Mutex(host, i); err != nil {
			return err
		}
	}
	m, err := group.Mutex(host, 0)
	if err != nil {
		return err
	}
	pid := []int64{int64(os.Getpid())}
	switch world.Rank() {
	case home:
		// The waiter kills nobody until this rank has left the collective calls.
		if err := comm.Send(world, pid, waiter, 0); err != nil {
			return err
		}
		_, err := comm.Recv(world, pid, waiter, 0)
		return errors.Join(err, group.Free())
	case holder:
		if err := errors.Join(m.Lock(ctx), comm.Send(world, pid, waiter, 0)); err != nil {
			return err
		}
		_, err := comm.Recv(world, pid, waiter, 0)
		return errors.Join(errors.New("the holder was not killed"), err)
	}
	for _, from := range []int{home, holder} {
		if _, err := comm.Recv(world, pid, from, 0); err != nil {
			return err
		}
	}
	if err := killAndRecover(ctx, m, int(pid[0]), settle, out); err != nil {
		return err
	}
	return errors.Join(comm.Send(world, pid, home, 0), group.Free())
}

func killAndRecover(ctx context.Context, m *mutex.Mutex, pid int, settle time.Duration, out io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	killed := make(chan time.Time, 1)
	time.AfterFunc(settle, func() {
		killed <- time.Now()
		victim, err := os.FindProcess(pid)
		if err == nil {
			err = victim.Kill()
		}
		if err != nil {
			cancel(err)
		}
	})
	err := m.Lock(ctx)
	noticed := time.Now()
	if !errors.Is(err, mutex.ErrOwnerDied) {
		return errors.Join(errors.New("the waiter's Lock did not return ErrOwnerDied"), err, context.Cause(ctx))
	}
	if err := errors.Join(m.Recover(ctx, func(int) error { return nil }), m.Lock(ctx)); err != nil {
		return err
	}
	recovered, start := time.Now(), <-killed
	if err := m.Unlock(); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, noticed.Sub(start).Nanoseconds(), recovered.Sub(start).Nanoseconds())
	return err
}
