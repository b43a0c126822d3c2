//go:build cluster

package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/communicator"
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
	sent := func() (frames uint64) {
		for _, c := range (*communicator.Comm)(world).Group().Node.Counters() {
			if c.Name == "tcp frames sent" {
				frames = c.Value
			}
		}
		return frames
	}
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
