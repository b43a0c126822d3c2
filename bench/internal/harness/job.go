package harness

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/bootstrap/launch"
)

// Placement says how ranks are connected and where they run.
type Placement struct {
	Transport string // "" leaves the choice to the library
	Bind      bool
}

// Flags defines -transport and -bind.
func (p *Placement) Flags(fs *flag.FlagSet) {
	Var(fs, &p.Transport, "transport", "", OneOf("shm", "tcp", "ib"), "use this `transport` between all ranks: shm, tcp or ib")
	fs.BoolVar(&p.Bind, "bind", false, "pin the ranks that this program starts to one CPU each, in turn")
}

// Main is comm.Main on the chosen transport.
func (p Placement) Main(body func(world *comm.Comm) error) {
	if p.Transport == "" {
		comm.Main(body)
		return
	}
	comm.Main(body, comm.WithTransport(p.Transport))
}

// A Job is a number of copies of the running program, as ranks on this machine.
type Job struct {
	Placement
	Ranks     int
	Args      []string
	Env       []string // added to this process's
	KeepGoing bool     // a rank may be killed
}

// Run runs the job to its end. Its TCP traffic stays on loopback unless RMA_IFACE says otherwise.
func (j Job) Run(ctx context.Context, stdout, stderr io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	group := launch.Group{N: j.Ranks, Argv: append([]string{self}, j.Args...)}
	if j.Transport != "" {
		group.Env = append(group.Env, "RMA_TRANSPORT="+j.Transport)
	}
	if os.Getenv("RMA_IFACE") == "" {
		group.Env = append(group.Env, "RMA_IFACE=lo")
	}
	group.Env = append(group.Env, j.Env...)
	job := launch.Job{Groups: []launch.Group{group}, KeepGoing: j.KeepGoing, Stdout: stdout, Stderr: stderr}
	if j.Bind {
		if job.Bind, err = launch.Cores(); err != nil {
			return err
		}
	}
	status, err := job.Run(ctx)
	if err == nil && status != 0 {
		err = fmt.Errorf("the job of %d ranks ended with status %d", j.Ranks, status)
	}
	return err
}

// Output runs the job and returns what it printed. Its standard error shows only if it fails.
func (j Job) Output(ctx context.Context) (string, error) {
	var stdout, stderr strings.Builder
	if err := j.Run(ctx, &stdout, &stderr); err != nil {
		return "", fmt.Errorf("%w\n%s", err, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}
