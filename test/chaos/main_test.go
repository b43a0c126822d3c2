//go:build chaos

package chaos

import (
	"flag"
	"log"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var (
	rounds  = flag.Int("rounds", 60, "the `number` of rounds")
	seed    = flag.Int("seed", 1, "the seed of the first round; each further round has the next")
	only    = flag.String("fault", "", "play only the rounds of this `fault`, such as busy")
	target  = flag.String("target", "", "what every fault strikes, such as home")
	atOnce  = flag.Int("at-once", 10, "the `number` of rounds that run at the same time")
	silence = flag.Duration("silence", 2*time.Second, "RMA_TIMEOUT in the rounds that stop or cut off a rank")
)

// self is the test binary. With the arguments "rank PLAN" it is a rank.
var self, _ = os.Executable()

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 3 && os.Args[1] == "rank":
		beRank(os.Args[2])
	case os.Getpid() != 1:
		os.Exit(isolate())
	default:
		if err := run("mount -t proc proc /proc; mount -t tmpfs run /run", "sh", "-e"); err != nil {
			log.Fatal(err)
		}
		m.Run()
	}
}

// isolate runs the tests again as the first process of new namespaces, and returns their status.
func isolate() int {
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS, // which also makes the mounts private
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		log.Fatalf("these tests need root: %v", err)
	}
	return cmd.ProcessState.ExitCode()
}

var sites atomic.Int32

func TestChaos(t *testing.T) {
	if *rounds < 1 || *atOnce < 1 || *seed < 0 || *silence <= 0 {
		t.Fatal("-rounds, -at-once and -silence must be positive, and -seed must not be negative")
	}
	var (
		workers sync.WaitGroup
		begun   atomic.Int64
		mu      sync.Mutex
		counts  = map[string]int{}
	)
	for range min(*atOnce, *rounds) {
		workers.Go(func() {
			s := site(sites.Add(1))
			if err := s.build(); err != nil {
				t.Error(err)
				return
			}
			for n := int(begun.Add(1)); n <= *rounds; n = int(begun.Add(1)) {
				r := &round{plan: newPlan(*seed+n-1, *target, *silence), site: s}
				if *only != "" && r.Fault != *only {
					continue
				}
				if err := r.play(); err != nil {
					t.Errorf("seed %d: %v\n%+v\n%s", r.Seed, err, r.plan, r.transcript())
				}
				mu.Lock()
				r.count(counts)
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Log(counts)
}
