package main

import (
	"math"
	"strings"
	"testing"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/ib"
)

func TestRun(t *testing.T) {
	noVerbs := "go build -tags ib"
	if ib.Built {
		noVerbs = "found"
	}
	for _, c := range []struct {
		args, env string
		status    int
		stdout    []string
		stderr    string
	}{
		{stdout: []string{"version ", arch.Local().String(), "shm, ", "device ", "cores ", "(ulimit -l)"}},
		{args: "-h", stdout: []string{"usage: rmainfo"}},
		{args: "-version", stdout: []string{"rmainfo "}},
		{args: "-x", status: 2, stderr: "not defined: -x"},
		{args: "all", status: 2, stderr: `argument "all"`},
		{env: "RMA_TIMEOUT=soon", status: 1, stderr: "RMA_TIMEOUT"},
		{env: "RMA_IB_MTU=1500", status: 1, stderr: "RMA_IB_MTU"},
		{env: "RMA_IB_DEVICE=absent", stdout: []string{"not ib", noVerbs}},
		{env: "RMA_IB_DEVICE=absent RMA_TRANSPORT=ib", status: 1, stderr: noVerbs},
	} {
		t.Run(c.args+c.env, func(t *testing.T) {
			for variable := range strings.FieldsSeq(c.env) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			var stdout, stderr strings.Builder
			status := run(strings.Fields(c.args), &stdout, &stderr)
			if status != c.status || !strings.Contains(stderr.String(), c.stderr) || (stderr.Len() == 0) != (status == 0) {
				t.Errorf("status %d, and %q; want %d, and %q", status, &stderr, c.status, c.stderr)
			}
			for _, want := range c.stdout {
				if !strings.Contains(stdout.String(), want) {
					t.Errorf("no %q in:\n%s", want, &stdout)
				}
			}
		})
	}
}

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{ranges(nil), ""},
		{ranges([]int{0, 1, 2, 5, 7, 8}), "0-2,5,7-8"},
		{place(-1, []int{3}), "near cores 3"},
		{place(1, []int{2, 3}), "NUMA node 1, near cores 2-3"},
		{size(0), "0 B"},
		{size(1025), "1025 B"},
		{size(8 << 20), "8 MiB"},
		{size(1 << 40), "1024 GiB"},
		{size(math.MaxUint64), "unlimited"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
