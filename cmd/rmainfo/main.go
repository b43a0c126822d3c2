// Rmainfo prints what a rank would find on this machine: the version, the architecture word, the
// transports, the verbs devices with their near cores, and the limits.
//
// Usage:
//
//	rmainfo
//
// It obeys the RMA_* variables. Built with the tag ib, it also tries each verbs path. The status is
// 1 if a variable is bad, or if RMA_TRANSPORT is ib and no path works.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/version"
	"github.com/onesided/onesided/rma"
)

const usage = `usage: rmainfo [-version]

Prints the version, architecture word, transports, verbs devices, near cores and limits of this
machine. The status is 1 if an RMA_* variable is bad, or if RMA_TRANSPORT is ib and verbs do not work.
`

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) int {
	fail := func(status int, why string) int {
		fmt.Fprintln(stderr, "rmainfo:", why)
		return status
	}
	flags := flag.NewFlagSet("rmainfo", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	onlyVersion := flags.Bool("version", false, "")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, usage)
		return 0
	case err != nil:
		return fail(2, fmt.Sprintf("%v; rmainfo -h says more", err))
	case flags.NArg() > 0:
		return fail(2, fmt.Sprintf("unexpected argument %q; rmainfo -h says more", flags.Arg(0)))
	case *onlyVersion:
		fmt.Fprintln(stdout, "rmainfo", version.String())
		return 0
	}
	s, err := settings.Read(node.Transports())
	if err != nil {
		return fail(1, err.Error())
	}
	text, noVerbs := describe(s)
	// One write, so that the reports of a launcher's many hosts do not mingle.
	if _, err := io.WriteString(stdout, text); err != nil {
		return fail(1, err.Error())
	}
	switch {
	case errors.Is(noVerbs, rma.ErrArg):
		return fail(1, noVerbs.Error())
	case noVerbs != nil && s.Transport == "ib":
		return fail(1, "RMA_TRANSPORT=ib: "+noVerbs.Error())
	}
	return 0
}
