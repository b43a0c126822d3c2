//go:build ib && rmadebug

package ib_test

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/onesided/onesided/test/conformance"
	"github.com/onesided/onesided/test/jobtest"
)

var cases = flag.String("cases", "", "run only the conformance cases that match this `regexp`")

// suite also checks that the exit frees everything.
func suite() {
	conformance.Main()
	check(goleak.Find())
	if status := must(os.ReadFile("/proc/self/status")); !regexp.MustCompile(`VmPin:\s+0 kB`).Match(status) {
		log.Panicf("memory stays pinned:\n%s", status)
	}
	for _, fd := range must(os.ReadDir("/proc/self/fd")) {
		if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.Contains(target, "infiniband") {
			log.Panicf("%s stays open", target)
		}
	}
}

func TestConformance(t *testing.T) {
	type job struct {
		name, env string
		parts     []ranks
		long      bool   // the cases use their full amounts of data
		short     string // the cases that -short keeps; all if empty
	}
	jobs := []job{
		{name: "verbs", env: forced, parts: []ranks{{n: 3}}, short: "^(messages|mutex|program|revoke)/|/create$"},
		{name: "with-shm", parts: []ranks{{n: 2}, elsewhere(1)}, short: "^program/|^mutex/[^/]*$"},
	}
	if !testing.Short() {
		jobs = append(jobs,
			job{name: "long", env: forced, parts: []ranks{{n: 2}}, long: true},
			job{name: "tuned", env: forced + " RMA_IB_QPS=3 RMA_IB_CHUNK=64K RMA_IB_ZERO_COPY=1K RMA_IB_CACHE=256K", parts: []ranks{{n: 2}}},
			job{name: "with-tcp", parts: []ranks{{n: 1}, elsewhere(1), {1, append(noDevice, "setpriv", "--reuid=1")}}},
		)
	}
	for seed, j := range jobs {
		t.Run(j.name, func(t *testing.T) {
			picked := *cases
			if testing.Short() && picked == "" {
				picked = j.short
			}
			args := []string{fmt.Sprint("-short=", !j.long), fmt.Sprint("-seed=", seed+1), "-run=" + picked}
			out := succeed(t, jobtest.Job{Program: "suite", Args: args, Env: strings.Fields(j.env)}, j.parts...).Stdout
			if !strings.Contains(out, "\nPASS ") {
				t.Errorf("the suite did not end:\n%s", out)
			}
			t.Log(out)
		})
	}
}
