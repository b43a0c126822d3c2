//go:build linux

package comm_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

// part is what one rank has for another.
func part(from, to, n int) []int64 {
	p := make([]int64, n)
	for i := range p {
		p[i] = int64(from)<<40 + int64(to)<<24 + int64(i)
	}
	return p
}

func parts(size int, of func(rank int) []int64) [][]int64 {
	all := make([][]int64, size)
	for rank := range all {
		all[rank] = of(rank)
	}
	return all
}

func sum(ranks, n int) []int64 {
	total := make([]int64, n)
	for rank := range ranks {
		for i, v := range part(rank, 0, n) {
			total[i] += v
		}
	}
	return total
}

// A run is a range of ranks; joining two is associative, and shows any disorder.
type run struct{ First, Last int64 }

func join(a, b run) run {
	if a.Last+1 != b.First {
		return run{-2, -2}
	}
	return run{a.First, b.Last}
}

// collectives calls each collective with n elements, and returns what the model says it must give.
var collectives = map[string]func(c *comm.Comm, n, root int) (got, want []int64, err error){
	"Bcast": func(c *comm.Comm, n, root int) (got, want []int64, err error) {
		got = part(c.Rank(), 0, n)
		return got, part(root, 0, n), comm.Bcast(c, got, root)
	},
	"Reduce": func(c *comm.Comm, n, root int) (got, want []int64, err error) {
		if c.Rank() == root {
			got, want = make([]int64, n), sum(c.Size(), n)
		}
		return got, want, comm.Reduce(c, got, part(c.Rank(), 0, n), rma.Sum, root)
	},
	"Allreduce": func(c *comm.Comm, n, _ int) (got, want []int64, err error) {
		got = part(c.Rank(), 0, n)
		return got, sum(c.Size(), n), comm.Allreduce(c, got, got, rma.Sum)
	},
	"AllreduceFunc": func(c *comm.Comm, n, _ int) (got, want []int64, err error) {
		runs := slices.Repeat([]run{{int64(c.Rank()), int64(c.Rank())}}, n)
		err = comm.AllreduceFunc(c, runs, runs, join)
		for _, r := range runs {
			got = append(got, r.First, r.Last)
		}
		return got, slices.Repeat([]int64{0, int64(c.Size() - 1)}, n), err
	},
	"Scan": func(c *comm.Comm, n, _ int) (got, want []int64, err error) {
		got = part(c.Rank(), 0, n)
		return got, sum(c.Rank()+1, n), comm.Scan(c, got, got, rma.Sum)
	},
	"Exscan": func(c *comm.Comm, n, _ int) (got, want []int64, err error) {
		got = make([]int64, n)
		return got, sum(c.Rank(), n), comm.Exscan(c, got, part(c.Rank(), 0, n), rma.Sum)
	},
	"Gather": func(c *comm.Comm, n, root int) (got, want []int64, err error) {
		if c.Rank() == root {
			got, want = make([]int64, n*c.Size()), slices.Concat(parts(c.Size(), func(r int) []int64 { return part(r, 0, n) })...)
		}
		return got, want, comm.Gather(c, got, part(c.Rank(), 0, n), root)
	},
	"Scatter": func(c *comm.Comm, n, root int) (got, want []int64, err error) {
		got = make([]int64, n)
		src := slices.Concat(parts(c.Size(), func(r int) []int64 { return part(c.Rank(), r, n) })...)
		return got, part(root, c.Rank(), n), comm.Scatter(c, got, src, root)
	},
	"Allgather": func(c *comm.Comm, n, _ int) (got, want []int64, err error) {
		got, want = make([]int64, n*c.Size()), slices.Concat(parts(c.Size(), func(r int) []int64 { return part(r, 0, n) })...)
		return got, want, comm.Allgather(c, got, part(c.Rank(), 0, n))
	},
	"Alltoall": func(c *comm.Comm, n, _ int) (got, want []int64, err error) {
		got = slices.Concat(parts(c.Size(), func(r int) []int64 { return part(c.Rank(), r, n) })...)
		want = slices.Concat(parts(c.Size(), func(r int) []int64 { return part(r, c.Rank(), n) })...)
		return got, want, comm.Alltoall(c, got, got)
	},
}

// uneven is a part whose length depends on its ends.
func uneven(from, to, n int) []int64 { return part(from, to, n*((from+2*to)%3)/2) }

func flatten(parts [][]int64) (flat []int64) {
	for _, p := range parts {
		flat = append(append(flat, int64(len(p))), p...)
	}
	return flat
}

var unevenCollectives = map[string]func(c *comm.Comm, n, root int) (got, want [][]int64, err error){
	"Gatherv": func(c *comm.Comm, n, root int) (got, want [][]int64, err error) {
		if got, err = comm.Gatherv(c, uneven(c.Rank(), 0, n), root); c.Rank() == root {
			want = parts(c.Size(), func(r int) []int64 { return uneven(r, 0, n) })
		}
		return got, want, err
	},
	"Scatterv": func(c *comm.Comm, n, root int) (got, want [][]int64, err error) {
		mine, err := comm.Scatterv(c, parts(c.Size(), func(r int) []int64 { return uneven(c.Rank(), r, n) }), root)
		return [][]int64{mine}, [][]int64{uneven(root, c.Rank(), n)}, err
	},
	"Allgatherv": func(c *comm.Comm, n, _ int) (got, want [][]int64, err error) {
		got, err = comm.Allgatherv(c, uneven(c.Rank(), 0, n))
		return got, parts(c.Size(), func(r int) []int64 { return uneven(r, 0, n) }), err
	},
	"Alltoallv": func(c *comm.Comm, n, _ int) (got, want [][]int64, err error) {
		got, err = comm.Alltoallv(c, parts(c.Size(), func(r int) []int64 { return uneven(c.Rank(), r, n) }))
		return got, parts(c.Size(), func(r int) []int64 { return uneven(r, c.Rank(), n) }), err
	},
}

var errWrong = errors.New("wrong result")

// collective calls one by name, and checks its result.
func collective(c *comm.Comm, name string, n, root int) error {
	var got, want []int64
	var err error
	if even, ok := collectives[name]; ok {
		got, want, err = even(c, n, root)
	} else {
		var gotParts, wantParts [][]int64
		gotParts, wantParts, err = unevenCollectives[name](c, n, root)
		got, want = flatten(gotParts), flatten(wantParts)
	}
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("%s of %d, root %d: %w", name, n, root, errWrong)
	}
	return err
}

var (
	evenNames = []string{"Bcast", "Reduce", "Allreduce", "AllreduceFunc", "Scan", "Exscan", "Gather", "Scatter", "Allgather", "Alltoall"}
	allNames  = append(slices.Clip(evenNames), "Gatherv", "Scatterv", "Allgatherv", "Alltoallv")
	// These straddle the lengths at which messages and algorithms change.
	lengths    = rapid.SampledFrom([]int{0, 1, 3, 127, 128, 4096, 4097, 8191, 8192, 8195})
	transports = rapid.SampledFrom([]string{"shm", "tcp"})
)

// drawHosts returns a host for each rank, often the same for all.
func drawHosts(t *rapid.T, size int) []int {
	hosts := rapid.SliceOfN(rapid.IntRange(0, rapid.IntRange(0, 4).Draw(t, "last host")), size, size).Draw(t, "hosts")
	if rapid.Bool().Draw(t, "consecutive") {
		slices.Sort(hosts)
	}
	return hosts
}

// onHosts returns a duplicate of the world that takes its ranks to be on some hosts.
func onHosts(world *comm.Comm, hosts []int) *comm.Comm {
	for rank, host := range hosts {
		inside(world).Peer(rank).Host = host
	}
	return must(world.Split(0, 0))
}

func TestCollectivesMatchTheModel(t *testing.T) {
	transporttest.CheckLeaks(t)
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 9).Draw(t, "size")
		n, root := lengths.Draw(t, "n"), rapid.IntRange(0, size-1).Draw(t, "root")
		names := rapid.SliceOfN(rapid.SampledFrom(allNames), 4, 4).Draw(t, "names")
		hosts := drawHosts(t, size)
		if err := comm.Local(size, func(c *comm.Comm) error {
			c = must(onHosts(c, hosts).Dup())
			check(c.Barrier())
			for _, name := range names {
				if err := collective(c, name, n, root); err != nil {
					return err
				}
			}
			return nil
		}, comm.WithTransport(transports.Draw(t, "transport"))); err != nil {
			t.Fatal(err)
		}
	})
}

func TestOneWrongLengthHangsNobody(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(2, 7).Draw(t, "size")
		root, culprit := rapid.IntRange(0, size-1).Draw(t, "root"), rapid.IntRange(0, size-1).Draw(t, "culprit")
		n := lengths.Draw(t, "n")
		other := lengths.Filter(func(m int) bool { return m != n }).Draw(t, "other")
		name := rapid.SampledFrom(evenNames).Draw(t, "name")
		errs, hosts := make([]error, size), drawHosts(t, size)
		if err := comm.Local(size, func(c *comm.Comm) error {
			c = onHosts(c, hosts)
			mine := n
			if c.Rank() == culprit {
				mine = other
			}
			errs[c.Rank()] = collective(c, name, mine, root)
			return errors.Join(collective(c, name, n, root), c.Barrier())
		}); err != nil {
			t.Fatal(err)
		}
		failed := 0
		for rank, err := range errs {
			if errors.Is(err, rma.ErrMismatch) {
				failed++
			} else if err != nil {
				t.Errorf("rank %d: %v", rank, err)
			}
		}
		if failed == 0 || name[:3] == "All" && failed != size {
			t.Fatalf("%d of %d ranks saw the mismatch: %v", failed, size, errs)
		}
	})
}

// Ranks that outnumber their cores take another way through a barrier, and so do those on several hosts.
func TestBarrierHoldsEveryRank(t *testing.T) {
	for _, way := range []string{"plain", "packed", "hosts"} {
		for _, size := range []int{1, 2, 3, 8, 17, 18, 40} {
			var arrived atomic.Int64
			local(t, size, func(c *comm.Comm) {
				if inside(c).Node.Packed = way == "packed"; way == "hosts" {
					hosts := make([]int, size)
					for rank := range hosts {
						hosts[rank] = rank * rank % 5
					}
					c = onHosts(c, hosts)
				}
				for round := range int64(20) {
					arrived.Add(1)
					check(c.Barrier())
					if n := arrived.Load(); n < (round+1)*int64(size) || n >= (round+2)*int64(size) {
						t.Errorf("%s: %d arrivals of %d ranks after round %d", way, n, size, round)
					}
				}
			})
		}
	}
}

func TestAllreduceGivesTheSameBits(t *testing.T) {
	onEach(t, 7, func(t *testing.T, c *comm.Comm) {
		for _, op := range []rma.Op{rma.Sum, rma.Max} {
			for _, n := range []int{5, 10_000} {
				values := make([]float64, n)
				for i := range values {
					values[i] = math.Pow(-7.3, float64((c.Rank()*5+i)%23))
				}
				values[0] = math.Copysign(0, float64(c.Rank()%2*2-1))
				values[1] = math.Float64frombits(math.Float64bits(math.NaN()) + uint64(c.Rank()))
				check(comm.Allreduce(c, values, values, op))
				roots := slices.Clone(values)
				check(comm.Bcast(c, roots, 0))
				if !slices.EqualFunc(values, roots, func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }) {
					t.Errorf("%v of %d: rank %d differs from rank 0", op, n, c.Rank())
				}
			}
		}
	})
}

func TestCollectivesOfDuplicatesRunAtOnce(t *testing.T) {
	onEach(t, 3, func(t *testing.T, c *comm.Comm) {
		var all sync.WaitGroup
		for _, name := range allNames {
			dup := must(c.Dup())
			all.Go(func() {
				for _, n := range []int{1, 9000, 1} {
					is(t, errors.Join(collective(dup, name, n, 1), dup.Barrier()), nil)
				}
			})
		}
		all.Wait()
	})
}

func TestRanksInDifferentCollectives(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		says(t, collective(c, []string{"Allreduce", "Allgather"}[c.Rank()], 1, 0), rma.ErrMismatch, "Allreduce", "Allgather")
		if c.Rank() == 0 {
			is(t, comm.Allreduce(c, []int64{0}, []int64{0}, rma.Sum), rma.ErrMismatch)
		} else {
			is(t, comm.Allreduce(c, []float64{0}, []float64{0}, rma.Sum), rma.ErrMismatch)
		}
		check(collective(c, "Allreduce", 1, 0))
	})
}

func TestBadCollectiveArguments(t *testing.T) {
	onEach(t, 3, func(t *testing.T, c *comm.Comm) {
		one, three := []int64{1}, make([]int64, 3)
		is(t, comm.Bcast(c, one, 3), rma.ErrRank)
		is(t, comm.Reduce(c, one, one, rma.Sum, comm.ProcNull), rma.ErrRank)
		is(t, comm.Allreduce(c, one, one, rma.Replace), rma.ErrArg)
		is(t, comm.Allreduce(c, one, one, 0), rma.ErrArg)
		is(t, comm.Allreduce(c, []float64{1}, []float64{1}, rma.Xor), rma.ErrType)
		is(t, comm.AllreduceFunc(c, one, one, nil), rma.ErrArg)
		is(t, comm.Bcast(c, []string{""}, 0), rma.ErrType)
		is(t, comm.Alltoall(c, three[:2], three[:2]), rma.ErrRange)
		is(t, comm.Scatter(c, one, three[:2], 1), rma.ErrRange)
		is(t, errOf(comm.Scatterv(c, [][]int64{one}, 2)), rma.ErrRange)
		is(t, errOf(comm.Alltoallv(c, [][]int64{one})), rma.ErrRange)

		if c.Rank() == 1 {
			three = three[:2]
		}
		err := comm.Allgather(c, three, one)
		says(t, err, rma.ErrRange, "comm.Allgather", "dst has 2 elements")
		equal(t, blamed(err), 1)
		check(collective(c, "Allgather", 1, 0))
	})
}
