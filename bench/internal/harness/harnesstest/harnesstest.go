// Package harnesstest runs a benchmark program from its own tests.
package harnesstest

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/result"
)

// Main is a TestMain: the test binary runs main when the program has started it as a rank.
func Main(m *testing.M, main func()) {
	if harness.IsRank() {
		main()
	}
	m.Run()
}

// Run runs the program, which must succeed.
func Run(t *testing.T, program harness.Program, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	if err := program(t.Context(), args, &out, &errs); err != nil {
		t.Fatalf("%q: %v\n%s", args, err, &errs)
	}
	return out.String(), errs.String()
}

// Lines checks that output is benchmark lines with these names, each with a count, and returns them.
func Lines(t *testing.T, output string, names ...string) []result.Line {
	t.Helper()
	lines := result.Parse(output)
	same := slices.EqualFunc(lines, names, func(l result.Line, name string) bool { return l.Name == name && l.N > 0 })
	if !same || strings.Count(output, "\n") != len(names) {
		t.Fatalf("got\n%swant lines for %q", output, names)
	}
	return lines
}

// Refuses checks that -help works, and that each command line is a usage error with the given text.
func Refuses(t *testing.T, program harness.Program, cases map[string]string) {
	t.Helper()
	var help strings.Builder
	if err := program(t.Context(), []string{"-help"}, &help, &help); !errors.Is(err, flag.ErrHelp) || !strings.HasPrefix(help.String(), "usage: ") {
		t.Errorf("-help: %v\n%s", err, &help)
	}
	for line, want := range cases {
		var out strings.Builder
		err := program(t.Context(), strings.Fields(line), &out, &out)
		if !errors.Is(err, harness.ErrUsage) || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("%s: got %v and output %q, want a usage error with %q", line, err, &out, want)
		}
	}
}
