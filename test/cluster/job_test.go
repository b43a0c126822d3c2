//go:build cluster

package cluster

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	root   = "10.77.0.1:7400"
	secret = "not-a-good-secret-but-easy-to-spot"
	// patience bounds a process, so that a hang fails its own test and shows its output.
	patience = 5 * time.Minute
)

var twoByTwo = []host{hostA, hostA, hostB, hostB}

// A process is a rank or a launcher. Its two outputs share a pipe.
type process struct {
	*exec.Cmd
	t    *testing.T
	in   io.WriteCloser
	out  *bufio.Reader
	said strings.Builder
}

// start runs cmd, and kills it at the end of the test if it is still there.
func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	in, badIn := cmd.StdinPipe()
	out, badOut := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := errors.Join(badIn, badOut, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	stop := func() { _, _ = cmd.Process.Kill(), out.Close() } // both fail once it has been waited for
	timer := time.AfterFunc(patience, stop)
	t.Cleanup(func() {
		timer.Stop()
		stop()
		_ = cmd.Wait()
	})
	return &process{Cmd: cmd, t: t, in: in, out: bufio.NewReader(out)}
}

// await reads the output up to a line.
func (p *process) await(want string) {
	p.t.Helper()
	for {
		line, err := p.out.ReadString('\n')
		if p.said.WriteString(line); line == want+"\n" {
			return
		}
		if err != nil {
			p.t.Fatalf("no line %q in:\n%s", want, &p.said)
		}
	}
}

// wait returns all output and the outcome.
func (p *process) wait() (string, error) {
	_, err := io.Copy(&p.said, p.out)
	return p.said.String(), errors.Join(err, p.Wait())
}

// succeeds returns the output of a process that must end with status 0.
func (p *process) succeeds() string {
	p.t.Helper()
	out, err := p.wait()
	if err != nil {
		p.t.Errorf("%q: %v\n%s", p.Args, err, out)
	}
	return out
}

// fails returns the output of a process that must end by itself with another status.
func (p *process) fails() string {
	p.t.Helper()
	out, err := p.wait()
	if p.ProcessState.ExitCode() <= 0 {
		p.t.Errorf("%q: got %v, want a failure\n%s", p.Args, err, out)
	}
	return out
}

// A job is the processes of all ranks.
type job []*process

// startByHand starts a rank on each of hosts with RMA_RANK and its kin, rank 0 last.
func startByHand(t *testing.T, hosts []host, env []string, argv ...string) job {
	j := make(job, len(hosts))
	for rank, h := range slices.Backward(hosts) {
		cmd := exec.Command("ip", append([]string{"netns", "exec", h.address}, argv...)...)
		cmd.Env = slices.Concat(os.Environ(), env, []string{
			fmt.Sprint("RMA_RANK=", rank), fmt.Sprint("RMA_SIZE=", len(hosts)), "RMA_ROOT=" + root, "RMA_SECRET=" + secret,
		})
		j[rank] = start(t, cmd)
	}
	return j
}

// succeeds returns the output of all ranks, which must end with status 0.
func (j job) succeeds() string {
	outputs := make([]string, len(j))
	var wg sync.WaitGroup
	for rank, p := range j {
		wg.Go(func() { outputs[rank] = p.succeeds() })
	}
	wg.Wait()
	return strings.Join(outputs, "")
}

func (j job) await(line string) {
	for _, p := range j {
		p.await(line)
	}
}
