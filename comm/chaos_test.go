//go:build linux

package comm_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
)

var chaosRounds = flag.Int("chaos.rounds", 12, "jobs of processes that lose ranks, on each transport; ten times as many of goroutines, or a quarter of that with -short")

// A plot says which ranks die, and during which of their calls.
type plot struct {
	seed   uint64
	size   int
	packed bool
	deaths map[int]int
}

func newPlot(seed uint64) plot {
	r := rand.New(rand.NewPCG(seed, 0))
	p := plot{seed: seed, size: 3 + r.IntN(6), packed: r.IntN(2) == 0, deaths: map[int]int{}}
	victims := r.Perm(p.size)[:1+r.IntN(p.size-1)]
	if seed%2 == 0 && !slices.Contains(victims, 0) {
		victims[0] = 0
	}
	first := r.IntN(20)
	for _, rank := range victims { // close together, so that they hit each other's recovery
		p.deaths[rank] = first + r.IntN(8)
	}
	return p
}

// A life is one rank's part in a plot.
type life struct {
	plot
	world *comm.Comm
	kill  func()
	calls int
	story []string // what every survivor must see alike
}

// step comes before each call. Death runs beside the call, and so strikes anywhere in it or after it.
func (l *life) step() {
	if at, doomed := l.deaths[l.world.Rank()]; doomed && l.calls == at {
		go l.kill()
		if l.seed%3 == 0 {
			runtime.Gosched()
		}
	}
	l.calls++
}

// work is a round of calls, up to the first that fails.
func (l *life) work(c *comm.Comm, r *rand.Rand) (duplicated bool, err error) {
	n, name, root := []int{1, 200, 9000}[r.IntN(3)], allNames[r.IntN(len(allNames))], r.IntN(c.Size())
	next, prev := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	for _, call := range []func() error{
		c.Barrier,
		func() error { return collective(c, name, n, root) },
		func() error { return errOf(comm.Sendrecv(c, part(0, 0, n), next, 0, make([]int64, n), prev, 0)) },
		func() error {
			dup, err := c.Dup()
			if duplicated = err == nil; duplicated {
				return dup.Close()
			}
			return err
		},
	} {
		l.step()
		if err := call(); err != nil {
			return duplicated, err
		}
	}
	return duplicated, nil
}

// live works, and recovers from every failure, until only the survivors are left.
func (l *life) live() error {
	inside(l.world).Node.Packed = l.packed
	c, r := l.world, rand.New(rand.NewPCG(l.seed, 1))
	for c.Size() > l.size-len(l.deaths) {
		duplicated, failure := l.work(c, r)
		if failure != nil {
			if !errors.Is(failure, rma.ErrRankFailed) && !errors.Is(failure, rma.ErrRevoked) {
				return failure
			}
			c.Revoke()
		}
		l.step()
		ok, err := c.Agree(failure == nil)
		if err != nil || ok && failure != nil {
			return fmt.Errorf("Agree says %v after %w: %w", ok, failure, err)
		}
		if !ok {
			l.step()
			if c, err = c.Shrink(); err != nil {
				return err
			}
		}
		l.story = append(l.story, fmt.Sprint(duplicated, ok, members(c, l.world)))
	}
	return collective(c, "Allreduce", 1, 0)
}

func (p plot) judge(t *testing.T, stories []string) {
	t.Helper()
	var survivors []int
	for rank := range p.size {
		if _, doomed := p.deaths[rank]; !doomed {
			survivors = append(survivors, rank)
		}
	}
	if len(stories) != len(survivors) || len(slices.Compact(slices.Clone(stories))) != 1 || !strings.HasSuffix(stories[0], fmt.Sprint(survivors)) {
		t.Fatalf("%+v: the survivors tell:\n%s", p, strings.Join(stories, "\n"))
	}
}

func TestGoroutinesSurviveDeathsAnywhere(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		transporttest.CheckLeaks(t)
		rounds := 10 * *chaosRounds
		if testing.Short() {
			rounds /= 4
		}
		for seed := range uint64(rounds) {
			p := newPlot(seed)
			var mu sync.Mutex
			var stories []string
			if err := comm.Local(p.size, func(world *comm.Comm) error {
				l := life{plot: p, world: world, kill: func() { die(world) }}
				err := l.live()
				if _, doomed := p.deaths[world.Rank()]; doomed {
					die(world)
					return nil
				}
				mu.Lock()
				defer mu.Unlock()
				stories = append(stories, strings.Join(l.story, "; "))
				return err
			}, comm.WithTransport(link)); err != nil {
				t.Fatalf("%+v: %v", p, err)
			}
			p.judge(t, stories)
		}
	})
}

func surviveProgram() {
	comm.Main(func(world *comm.Comm) error {
		l := life{plot: newPlot(must(strconv.ParseUint(os.Args[1], 10, 64))), world: world}
		l.kill = func() { check(syscall.Kill(os.Getpid(), syscall.SIGKILL)) }
		err := l.live()
		fmt.Println(strings.Join(l.story, "; "))
		return err
	})
}

func TestProcessesSurviveKillsAnywhere(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		for seed := range uint64(*chaosRounds) {
			p := newPlot(seed)
			job := jobtest.Job{Program: "survive", Ranks: p.size, Args: []string{fmt.Sprint(seed)}, Env: via(link), KeepGoing: true}
			p.judge(t, lines(job.Succeed(t).Stdout))
		}
	})
}
