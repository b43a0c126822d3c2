// Hashtable keeps a table from keys to sums in the memory of all ranks, and takes no lock. A rank
// claims a bucket by a compare-and-swap of its key, and adds to its sum by an accumulate.
//
//	rmarun -n 4 hashtable
package main

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

const keys = 300

// A bucket is free while its key is 0.
type bucket struct{ Key, Sum uint64 }

// table is an open-addressed hash table. Bucket i is element i/ranks of rank i%ranks.
type table struct {
	buckets    *window.Window[bucket]
	keys, sums *window.Window[uint64] // views of the buckets' fields
	size       int
}

func newTable(c *comm.Comm, capacity int) (*table, error) {
	perRank := capacity/c.Size() + 1
	w, err := window.Allocate[bucket](c, perRank)
	if err != nil {
		return nil, err
	}
	keys, errKeys := window.Field[uint64](w, "Key")
	sums, errSums := window.Field[uint64](w, "Sum")
	return &table{w, keys, sums, perRank * c.Size()}, errors.Join(errKeys, errSums, w.LockAll())
}

// probe returns the place of the key's i-th choice of bucket.
func (t *table) probe(key uint64, i int) (rank, disp int) {
	hash := rand.NewPCG(key, key).Uint64()
	at := (int(hash%uint64(t.size)) + i) % t.size
	return at % t.buckets.Size(), at / t.buckets.Size()
}

// add adds n to the sum of key, which is not 0. It is complete at the next flush.
func (t *table) add(key, n uint64) error {
	for i := range t.size {
		rank, disp := t.probe(key, i)
		found, err := t.keys.CompareAndSwap(0, key, rank, disp)
		if err != nil {
			return err
		}
		if found == 0 || found == key {
			return t.sums.Accumulate([]uint64{n}, rank, disp, rma.Sum)
		}
	}
	return errors.New("the table is full")
}

// sum returns the sum of key, or 0 if it is absent. Nobody may add meanwhile.
func (t *table) sum(key uint64) (uint64, error) {
	for i := range t.size {
		b, err := t.buckets.GetValue(t.probe(key, i))
		if err != nil || b.Key == key || b.Key == 0 {
			return b.Sum, err
		}
	}
	return 0, nil
}

func main() { comm.Main(run) }

func run(world *comm.Comm) error {
	t, err := newTable(world, 2*keys)
	if err != nil {
		return err
	}
	defer t.buckets.Close()
	// All ranks race to add the same even keys.
	for key := uint64(2); key <= 2*keys; key += 2 {
		if err := t.add(key, key); err != nil {
			return err
		}
	}
	if err := errors.Join(t.buckets.FlushAll(), world.Barrier()); err != nil {
		return err
	}

	for key := uint64(world.Rank() + 1); key <= 2*keys; key += uint64(world.Size()) {
		got, err := t.sum(key)
		if err != nil {
			return err
		}
		if want := (1 - key%2) * key * uint64(world.Size()); got != want {
			return fmt.Errorf("key %d has the sum %d, want %d", key, got, want)
		}
	}
	if err := errors.Join(t.buckets.UnlockAll(), t.buckets.Free()); err != nil {
		return err
	}
	if world.Rank() == 0 {
		fmt.Printf("ok: %d keys have the right sums, and %[1]d others are absent\n", keys)
	}
	return nil
}
