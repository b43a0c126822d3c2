//go:build linux

package conformance_test

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/test/conformance"
	"github.com/onesided/onesided/test/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Main(m, map[string]func(){
		"suite":    leakless(conformance.Main),
		"denied":   func() { denyCrossMemory(); conformance.Main() },
		"program":  rank(replayProgram),
		"hang":     rank(hang),
		"lose":     rank(loseARank),
		"abort":    rank(abort),
		"column":   rank(countColumn),
		"crowd":    rank(crowd),
		"launcher": launcher,
	})
}

func rank(body func(*comm.Comm) error) func() { return func() { comm.Main(body) } }

var transports = []string{"shm", "tcp"}

// over returns the variables of a job of processes. Portable code chooses TCP for those by itself.
func over(transport string) []string {
	if !sys.SharedMemory {
		return nil
	}
	return []string{"RMA_TRANSPORT=" + transport}
}

// passed checks the last line of the suite's output.
func passed(t *testing.T, output string, ranks int) {
	t.Helper()
	if want := fmt.Sprintf(" cases on %d ranks\n", ranks); !strings.HasSuffix(output, want) {
		t.Fatalf("the output does not end in %q:\n%s", want, output)
	}
}

// With -short, the suite runs once on each transport: on TCP as processes, and on shared memory as
// goroutines, where the race detector sees all ranks.
func TestProcesses(t *testing.T) {
	for _, transport := range transports {
		for _, size := range []struct {
			ranks int
			short bool
		}{{1, true}, {2, false}, {3, true}, {5, true}} {
			if testing.Short() && (size.ranks != 3 || transport != "tcp") {
				continue
			}
			t.Run(fmt.Sprintf("%s/%d", transport, size.ranks), func(t *testing.T) {
				args := []string{fmt.Sprint("-short=", size.short || testing.Short() || debug.Race), fmt.Sprint("-seed=", size.ranks)}
				job := jobtest.Job{Program: "suite", Ranks: size.ranks, Args: args, Env: over(transport)}
				passed(t, job.Succeed(t).Stdout, size.ranks)
			})
		}
	}
}

func TestLocal(t *testing.T) {
	for i, transport := range transports {
		if testing.Short() && transport != "shm" {
			continue
		}
		t.Run(transport, func(t *testing.T) {
			t.Setenv("RMA_TRANSPORT", transport)
			before := descriptors()
			for _, c := range conformance.Cases(conformance.Options{Short: true, Seed: 4}) {
				t.Run(c.Name, func(t *testing.T) {
					run := func(world *comm.Comm) error {
						return conformance.Run(world, []conformance.Case{c}, 2*time.Minute, io.Discard)
					}
					if err := comm.Local(4-i, run); err != nil {
						t.Error(err)
					}
				})
			}
			if err := leaks(before); err != nil {
				t.Error(err)
			}
		})
	}
}

// descriptors lists this process's open files, once the runtime has opened its own.
func descriptors() (open []string) {
	if r, w, err := os.Pipe(); err == nil { // starts the poller
		r.Close()
		w.Close()
	}
	paths, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil {
			open = append(open, filepath.Base(path)+" "+target)
		}
	}
	return open
}

// leaks reports stray goroutines, and descriptors that were not open before.
func leaks(before []string) error {
	if err := goleak.Find(); err != nil {
		return err
	}
	if extra := slices.DeleteFunc(descriptors(), func(fd string) bool { return slices.Contains(before, fd) }); len(extra) > 0 {
		return fmt.Errorf("leaked descriptors: %q", extra)
	}
	return nil
}

// leakless makes a program fail if it leaks.
func leakless(program func()) func() {
	return func() {
		before := descriptors()
		program()
		if err := leaks(before); err != nil {
			log.Fatal(err)
		}
	}
}
