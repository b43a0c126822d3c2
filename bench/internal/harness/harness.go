// Package harness holds what the benchmark programs share: flags, exit statuses, and starting
// ranks of the running program.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/onesided/onesided/internal/bootstrap"
)

// ErrUsage marks a bad command line.
var ErrUsage = errors.New("bad usage")

// Usagef returns an error that matches ErrUsage.
func Usagef(format string, args ...any) error {
	return fmt.Errorf("%w: %s (see -help)", ErrUsage, fmt.Sprintf(format, args...))
}

// A Program is the body of a command.
type Program func(ctx context.Context, args []string, stdout, stderr io.Writer) error

// Main runs a program and exits: with 2 for a bad command line, and 1 for any other error.
func Main(name string, program Program) {
	ctx, stop := context.Background(), func() {}
	if !IsRank() {
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	}
	err := program(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err == nil || errors.Is(err, flag.ErrHelp) {
		os.Exit(0)
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
	if errors.Is(err, ErrUsage) {
		os.Exit(2)
	}
	os.Exit(1)
}

// IsRank reports whether a launcher, or Job.Run, started this process.
func IsRank() bool { return bootstrap.Launched() }

// Parse parses a command line that has flags only. For -help it writes about and the flags to out.
func Parse(fs *flag.FlagSet, args []string, about string, out io.Writer) error {
	fs.SetOutput(io.Discard)
	switch err := fs.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(out, "usage: %s [flags]\n\n%s\n\n", fs.Name(), strings.TrimSpace(about))
		fs.SetOutput(out)
		fs.PrintDefaults()
		return err
	case err != nil:
		return Usagef("%v", err)
	case fs.NArg() > 0:
		return Usagef("unexpected argument %q", fs.Arg(0))
	}
	return nil
}

// Given reports whether the command line set the flag.
func Given(fs *flag.FlagSet, name string) (given bool) {
	fs.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	return given
}
