//go:build cluster

package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
)

func TestCollectivesCrossBetweenHostsOnlyByLeaders(t *testing.T) {
	hosts := []host{hostA, hostB, {"10.77.0.3", "portC"}, {"10.77.0.4", "portD"}}
	dealt := slices.Repeat(hosts, 4)
	inBlocks := slices.SortedFunc(slices.Values(dealt), func(a, b host) int { return cmp.Compare(a.address, b.address) })
	for name, placement := range map[string][]host{"in blocks": inBlocks, "round robin": dealt} {
		t.Run(name, func(t *testing.T) {
			makeHosts(t, "", hosts...)
			contains(t, startByHand(t, placement, nil, self, "rank", "count").succeeds(),
				"Barrier: 8\n", "Bcast: 3\n", "Reduce: 3\n", "Allreduce: 8\n", "Allgather: 8\n")
		})
	}
}

// count prints how many messages between hosts one call of each collective takes.
func count(world *comm.Comm, _ []string) error {
	const calls, root = 200, 5 // so many that the job's other messages are lost in the rounding
	sent := func() uint64 { return framesSent(world) }
	one, all := []uint64{1}, make([]uint64, world.Size())
	for _, c := range []struct {
		name string
		call func() error
	}{
		{"Barrier", world.Barrier},
		{"Bcast", func() error { return comm.Bcast(world, one, root) }},
		{"Reduce", func() error { return comm.Reduce(world, all, one, rma.Sum, root) }},
		{"Allreduce", func() error { return comm.Allreduce(world, all, one, rma.Sum) }},
		{"Allgather", func() error { return comm.Allgather(world, all, one) }},
	} {
		err := cmp.Or(c.call(), world.Barrier()) // connects
		before := sent()
		for i := 0; i < calls && err == nil; i++ {
			err = c.call()
		}
		if err = cmp.Or(err, comm.Allreduce(world, all, []uint64{sent() - before}, rma.Sum)); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Printf("%s: %d\n", c.name, all[0]/calls)
		}
	}
	return nil
}

func framesSent(world *comm.Comm) (frames uint64) {
	for _, c := range (*communicator.Comm)(world).Group().Node.Counters() {
		if c.Name == "tcp frames sent" {
			frames = c.Value
		}
	}
	return frames
}

// A turn of a rank on the far host is a request, a grant and a release. In a cohort of two, each hand-over between
// them saves a release and a grant, so that four messages cross for two turns.
func TestAMutexPassesWithinAHostBeforeItCrosses(t *testing.T) {
	makeHosts(t, "", hostA, hostB)
	output := startByHand(t, []host{hostA, hostA, hostB, hostB}, nil, self, "rank", "cohort").succeeds()
	var perTurn, perLock float64
	if _, err := fmt.Sscanf(output, "messages between hosts: %g a turn of the far host's ranks, %g a lock", &perTurn, &perLock); err != nil || perTurn > 2.7 || perLock > 0.1 {
		t.Errorf("%v: %s", err, output)
	}
	t.Log(output)
}

// cohort has all ranks lock one mutex with a quantum, and prints how many messages cross between the hosts. A
// rank tells its turns by the time between two of its locks.
func cohort(world *comm.Comm, _ []string) error {
	const quantum = 2 * time.Millisecond
	g, err := mutex.Create(world, 1, mutex.Quantum(quantum))
	if err != nil {
		return err
	}
	m, err := g.Mutex(0, 0)
	if err = cmp.Or(err, world.Barrier()); err != nil {
		return err
	}
	before, locks, turns := framesSent(world), uint64(0), uint64(0)
	for began, last := time.Now(), time.Now(); last.Sub(began) < time.Second && err == nil; locks++ {
		if err = m.Lock(context.Background()); time.Since(last) > quantum && world.Rank() >= 2 {
			turns++
		}
		last, err = time.Now(), cmp.Or(err, m.Unlock())
	}
	sums := []uint64{framesSent(world) - before, turns, locks}
	if err = cmp.Or(err, comm.Allreduce(world, sums, sums, rma.Sum)); err == nil && world.Rank() == 0 {
		frames := float64(sums[0])
		fmt.Printf("messages between hosts: %.2f a turn of the far host's ranks, %.5f a lock\n", frames/float64(sums[1]), frames/float64(sums[2]))
	}
	return cmp.Or(err, g.Free())
}
