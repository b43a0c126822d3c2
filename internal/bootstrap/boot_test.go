package bootstrap

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/internal/bootstrap/pmi"
	"github.com/onesided/onesided/rma"
)

// media holds, for each medium, a function that prepares a job and returns how a rank enters it.
var media = map[string]func(t *testing.T, size int) func(rank int) (Job, error){
	"in process": func(_ *testing.T, size int) func(int) (Job, error) {
		jobs := InProcess(size)
		return func(rank int) (Job, error) { return jobs[rank], nil }
	},
	"hub": func(t *testing.T, size int) func(int) (Job, error) {
		h, _ := testHub(t)
		return func(rank int) (Job, error) { return h.open(place{rank, size}, within(0)) }
	},
	"PMI": func(_ *testing.T, size int) func(int) (Job, error) {
		server := pmi.NewServer(size, nil)
		return func(rank int) (Job, error) {
			ours, theirs := net.Pipe()
			go func() {
				defer theirs.Close()
				_ = server.Serve(theirs, rank, 0) // the client sees any error as the end of its connection
			}()
			return newPMIStore(ours, within(0)).open(func() (place, error) { return place{rank, size}, nil })
		}
	},
	"Join": func(_ *testing.T, size int) func(int) (Job, error) {
		jobs := InProcess(size)
		return func(rank int) (Job, error) { return Join(exchanger{jobs[rank]}) }
	},
}

// exchanger insists, as MPI does, that all ranks give the same length.
type exchanger struct{ Job }

func (x exchanger) AllGatherU8(dest, orig []uint8) error {
	parts, err := x.Allgather(orig)
	if slices.ContainsFunc(parts, func(part []byte) bool { return len(part) != len(orig) }) {
		return errors.New("lengths differ")
	}
	copy(dest, slices.Concat(parts...))
	return err
}

func eachRank(t rapid.TB, size int, enter func(int) (Job, error), body func(Job)) {
	var wg sync.WaitGroup
	for rank := range size {
		wg.Go(func() {
			job, err := enter(rank)
			if err != nil {
				t.Errorf("rank %d: %v", rank, err)
				return
			}
			body(job)
			if err := job.Close(true); err != nil {
				t.Errorf("rank %d: %v", rank, err)
			}
		})
	}
	wg.Wait()
}

func TestAllRanksGetAllPartsAndOneFreshSecret(t *testing.T) {
	for name, prepare := range media {
		t.Run(name, func(t *testing.T) {
			seen := map[string]bool{}
			for seed := range 15 {
				lengths := rapid.SliceOfN(rapid.OneOf(rapid.IntRange(0, MaxPart), rapid.Just(MaxPart)), 1, 7).Example(seed)
				var want [][]byte
				for rank, n := range lengths {
					want = append(want, bytes.Repeat([]byte{byte(250 + rank)}, n))
				}
				secrets := make([]string, len(want))
				eachRank(t, len(want), prepare(t, len(want)), func(job Job) {
					secrets[job.Rank()] = string(job.Secret())
					if got, err := job.Allgather(want[job.Rank()]); err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
						t.Errorf("lengths %v: rank %d got other parts, or %v", lengths, job.Rank(), err)
					}
					job.Started()
					if _, err := job.Allgather(nil); !errors.Is(err, rma.ErrClosed) {
						t.Errorf("after Started: %v", err)
					}
				})
				if len(slices.Compact(secrets)) != 1 || len(secrets[0]) != secretSize || seen[secrets[0]] {
					t.Fatalf("secrets %x", secrets)
				}
				seen[secrets[0]] = true
			}
		})
	}
}

func TestRankThatLeavesFailsTheOthers(t *testing.T) {
	for _, name := range []string{"in process", "hub", "PMI"} {
		for leaver := range 3 {
			eachRank(t, 3, media[name](t, 3), func(job Job) {
				if job.Rank() != leaver {
					_, err := job.Allgather(nil)
					expect(t, err, rma.ErrRankFailed, leaver)
				}
			})
		}
	}
}

func TestBadArguments(t *testing.T) {
	_, tooLong := alone().Allgather(make([]byte, MaxPart+1))
	_, none := Join(nil)
	_, nilPointer := Join((*exchanger)(nil))
	_, outside := Join(exchanger{&job{place: place{2, 2}}})
	for i, err := range []error{tooLong, none, nilPointer, outside} {
		if !errors.Is(err, rma.ErrArg) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}
