package bootstrap

import (
	"bytes"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/rma"
)

func within(timeout time.Duration) way { return wayOf(settings.Settings{Timeout: timeout}) }

func TestTheTreeListsRanksInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, next := rapid.IntRange(1, 5000).Draw(t, "size"), 0
		var visit func(rank, from int)
		visit = func(rank, from int) {
			parent, children := place{rank, size}.family()
			if next++; rank != next-1 || parent != from || len(children) > fanOut {
				t.Fatalf("rank %d comes as number %d, with parent %d and children %v", rank, next-1, parent, children)
			}
			for _, child := range children {
				visit(child, rank)
			}
		}
		if visit(0, 0); next != size {
			t.Fatalf("%d ranks were visited", next)
		}
	})
}

func TestALargeJobStartsAlongTheTree(t *testing.T) {
	for _, name := range []string{"hub", "PMI"} {
		var sent [2]uint64
		for i, size := range []int{40, 160} {
			secrets := make([]string, size)
			eachRank(t, size, media[name](t, size), func(job Job) {
				secrets[job.Rank()] = string(job.Secret())
				parts, err := job.Allgather([]byte{byte(job.Rank())})
				for rank := range size {
					if err != nil || !bytes.Equal(parts[rank], []byte{byte(rank)}) {
						t.Errorf("%s: rank %d got other parts, or %v", name, job.Rank(), err)
						break
					}
				}
				if job.Rank() == 0 {
					sent[i] = job.Counters()[1].Value
				}
			})
			if len(slices.Compact(secrets)) != 1 {
				t.Errorf("%s: the secrets differ", name)
			}
		}
		if sent[1] > 8*sent[0] {
			t.Errorf("%s: for four times the ranks, rank 0 sends %d bytes in place of %d", name, sent[1], sent[0])
		}
	}
}

func TestARankThatLeavesTheTreeIsNamed(t *testing.T) {
	for _, leaver := range []int{0, 1, 2, 39} {
		eachRank(t, 40, media["PMI"](t, 40), func(job Job) {
			if job.Rank() != leaver {
				_, err := job.Allgather(nil)
				expect(t, err, rma.ErrRankFailed, leaver)
			}
		})
	}
}

func TestSlurmsFirstNode(t *testing.T) {
	t.Setenv("SLURM_STEP_RESV_PORTS", "12000-12004")
	for list, want := range map[string]string{"a": "a", "a,b": "a", "n[007-009,12],x": "n007", "r[1-2]n[3,5]-ib,c[1-2]": "r1n3-ib"} {
		t.Setenv("SLURM_STEP_NODELIST", list)
		if got, ok := slurmRoot(); !ok || got != want+":12000" {
			t.Errorf("%s: got %s", list, got)
		}
	}
}

func TestALateRankInTheTreeIsNamed(t *testing.T) {
	const size, late = 20, 2
	h, _ := testHub(t)
	var others sync.WaitGroup
	others.Add(size - 1)
	eachRank(t, size, func(rank int) (Job, error) {
		j, err := h.open(place{rank, size}, within(0))
		if err == nil { // only now, as start-up may be slow
			tr := j.(*job).medium.(*tree)
			if tr.below != nil {
				tr.below.timeout = time.Millisecond
			}
		}
		return j, err
	}, func(job Job) {
		if job.Rank() == late {
			others.Wait()
			return
		}
		defer others.Done()
		_, err := job.Allgather(nil)
		expect(t, err, rma.ErrTimeout, late)
	})
}
