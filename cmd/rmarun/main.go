// Rmarun starts the ranks of a job on this machine and serves them PMI-1.
//
// Usage:
//
//	rmarun [-keep-going] [-bind core|nic|none] -n N PROGRAM [ARGS] [: -n M PROGRAM [ARGS]]...
//
// The first rank that fails ends the job and gives its status. See docs/running.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/onesided/onesided/internal/bootstrap/launch"
	"github.com/onesided/onesided/internal/version"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("rmarun: ")
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	o, err := parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		help(os.Stdout)
		return 0
	case err != nil:
		log.Printf("%v\n%s\nrmarun -h says more.", err, usage)
		return 2
	case o.version:
		fmt.Println("rmarun", version.String())
		return 0
	}
	bind, err := o.bind.cpus()
	if err != nil {
		log.Printf("-bind %s: %v", o.bind, err)
		return 1
	}
	signals := make(chan os.Signal, 8)
	launch.Notify(signals)
	job := launch.Job{
		Groups: o.groups, KeepGoing: o.keepGoing, Bind: bind,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Signals: signals,
	}
	status, err := job.Run(context.Background())
	if err != nil {
		log.Print(err)
	}
	return status
}
