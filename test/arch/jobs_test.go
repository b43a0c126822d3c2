//go:build qemu

package arch

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onesided/onesided/test/jobtest"
)

// mixed has both byte orders in both word sizes.
var mixed = []string{"amd64", "s390x", "mips", "386"}

func TestConformance(t *testing.T) {
	type job struct {
		targets   []string
		transport string
		short     bool
	}
	jobs := []job{{mixed, "shm", testing.Short()}}
	if !testing.Short() {
		jobs = append(jobs,
			job{mixed, "tcp", true},
			job{[]string{"arm64", "arm64"}, "shm", false},
			job{[]string{"arm64", "arm64"}, "tcp", true},
			// Ranks that are alike share words, except where 64-bit atomics are not atomic between processes.
			job{[]string{"s390x", "s390x", "386", "386"}, "shm", true},
			job{[]string{"mips", "mips", "arm", "arm"}, "shm", true},
			// These differ in long double, or not at all.
			job{[]string{"ppc64", "ppc64le", "riscv64", "arm64"}, "shm", true},
		)
	}
	self := newSelf(t)
	for _, j := range jobs {
		t.Run(strings.Join(j.targets, "+")+"/"+j.transport, func(t *testing.T) {
			args := []string{fmt.Sprint("-short=", j.short), "-timeout=5m"}
			out := self.run(t, j.targets, j.transport, jobtest.Job{Program: "suite", Args: args})
			if !strings.HasSuffix(out, fmt.Sprintf(" cases on %d ranks\n", len(j.targets))) {
				t.Errorf("the suite did not end:\n%s", out)
			}
		})
	}
}

// TestExamples runs programs that were written with no thought of byte order. In workqueue, a rank
// dies while it holds a mutex.
func TestExamples(t *testing.T) {
	names := []string{"workqueue"}
	if !testing.Short() {
		names = append(names, "bank", "counter", "hashtable", "linkedlist", "worksteal")
	}
	backward := slices.Clone(mixed)
	slices.Reverse(backward)
	for _, name := range names {
		example := builder{t.TempDir(), []string{"build"}, "./" + filepath.Join("examples", name)}
		for transport, targets := range map[string][]string{"shm": mixed, "tcp": backward} {
			t.Run(name+"/"+transport, func(t *testing.T) {
				if out := example.run(t, targets, transport, jobtest.Job{KeepGoing: name == "workqueue"}); !strings.Contains(out, "ok: ") {
					t.Errorf("no ok line in:\n%s", out)
				}
			})
		}
	}
}
