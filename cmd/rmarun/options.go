package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/bootstrap/launch"
)

const usage = "usage: rmarun [-keep-going] [-bind core|nic|none] -n N PROGRAM [ARGS] [: -n M PROGRAM [ARGS]]..."

type options struct {
	groups    []launch.Group
	keepGoing bool
	bind      binding
	version   bool
}

// flags returns the flags of the first group, which has the job's too, or of a later one.
func (o *options) flags(g *launch.Group, first bool) *flag.FlagSet {
	set := flag.NewFlagSet("rmarun", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	ranks := func(text string) (err error) {
		if g.N, err = strconv.Atoi(text); err != nil || g.N < 1 || g.N > bootstrap.MaxRanks {
			return fmt.Errorf("want a number of ranks from 1 to %d", bootstrap.MaxRanks)
		}
		return nil
	}
	set.Func("n", "start `N` ranks of the program", ranks)
	set.Func("np", "the same as -n `N`", ranks)
	if first {
		set.BoolVar(&o.keepGoing, "keep-going", false, "let the other ranks go on when one fails")
		set.Var(&o.bind, "bind", "pin each rank: `core` (to one CPU, in turn), nic (to the CPUs near a network card) or none")
		set.BoolVar(&o.version, "version", false, "print the version")
	}
	return set
}

func parse(args []string) (options, error) {
	o := options{bind: bindNone}
	for {
		end := slices.Index(args, ":")
		if end < 0 {
			end = len(args)
		}
		g, err := o.group(args[:end])
		if err != nil && len(o.groups) > 0 {
			err = fmt.Errorf("group %d: %w", len(o.groups)+1, err)
		}
		o.groups = append(o.groups, g)
		if err != nil || end == len(args) || o.version {
			return o, err
		}
		args = args[end+1:]
	}
}

func (o *options) group(args []string) (g launch.Group, err error) {
	set := o.flags(&g, len(o.groups) == 0)
	if err := set.Parse(args); err != nil || o.version {
		return g, err
	}
	switch g.Argv = set.Args(); {
	case len(g.Argv) == 0:
		return g, errors.New("no program to run")
	case g.N == 0:
		return g, fmt.Errorf("how many ranks? put -n N before %s", g.Argv[0])
	}
	return g, nil
}

func help(w io.Writer) {
	fmt.Fprintf(w, "%s\n\nStarts the ranks of a job on this machine. The first rank that fails ends the job and gives\n"+
		"its status. A lone colon begins another group of ranks, with a program of its own.\n\n", usage)
	set := new(options).flags(new(launch.Group), true)
	set.SetOutput(w)
	set.PrintDefaults()
}
