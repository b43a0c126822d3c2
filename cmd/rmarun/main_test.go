//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/ib"
	"github.com/onesided/onesided/internal/bootstrap/launch"
	"github.com/onesided/onesided/internal/bootstrap/locality"
)

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestGroupsFormOneJob(t *testing.T) {
	out := rmarun(t, "-n", "2", self, "rank", "join", ":", "-np", "1", "sh", "-c", `echo "got $1"; exec "$0" rank join`, self, "-n").finish(0)
	if want := "got -n\n0 of 3\n1 of 3\n2 of 3\n"; !slices.Equal(sortedLines(out), sortedLines(want)) {
		t.Errorf("got %q", out)
	}
}

func TestCommandLine(t *testing.T) {
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"-version", 0, "rmarun "},
		{"-h", 0, "-keep-going"},
		{"", 2, "no program"},
		{"true", 2, "-n N before true"},
		{"-n 0 true", 2, "from 1 to"},
		{"-n x true", 2, "from 1 to"},
		{"-n 1 true :", 2, "group 2: no program"},
		{"-n 1 true : -keep-going -n 1 true", 2, "group 2"},
		{"-n 200000 true : -n 200000 true", 2, "at most"},
		{"-bind socket -n 1 true", 2, "core, nic or none"},
		{"-n 1 no-such-program", 127, "no-such-program"},
		{"-n 1 main.go", 127, "did you mean ./main.go"},
		{"-n 1 ./main.go", 126, "permission denied"},
	} {
		rmarun(t, strings.Fields(c.args)...).finish(c.status, c.want)
	}
}

func TestLinesStayWhole(t *testing.T) {
	const script = `piece=$(printf %03000d 0 | tr 0 $PMI_RANK)
		for i in $(seq 100); do printf $piece; printf $piece; echo $piece; printf $piece >&2; echo $piece$piece >&2; done
		printf $piece$piece$piece`
	lines := strings.Fields(rmarun(t, "-n", "4", "sh", "-c", script).finish(0))
	if len(lines) != 4*201 {
		t.Errorf("got %d lines", len(lines))
	}
	for _, line := range lines {
		if line != strings.Repeat(line[:1], 9000) {
			t.Fatalf("a mixed line of %d bytes", len(line))
		}
	}
}

func TestOnlyRankZeroGetsInput(t *testing.T) {
	r := prepare(t, "-n", "3", "sh", "-c", "echo $PMI_RANK:$(cat)")
	r.Stdin = strings.NewReader("hello")
	r.start().finish(0, "0:hello\n", "1:\n", "2:\n")
}

func TestTypingAndCtrlCAtATerminal(t *testing.T) {
	keyboard, terminal := openTerminal(t)
	r := prepare(t, "-n", "1", "cat", ":", "-n", "1", "sleep", "600")
	r.Stdin, r.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	r.start()
	fmt.Fprintln(keyboard, "typed")
	r.expect(1, "typed")
	fmt.Fprint(keyboard, "\x03")
	r.finish(130, "SIGINT")
}

func TestSecondInterruptKills(t *testing.T) {
	r := rmarun(t, "-n", "2", self, "rank", "listen")
	r.expect(2, "ready")
	r.signal(unix.SIGINT)
	r.expect(2, "interrupt")
	r.signal(unix.SIGINT)
	r.finish(137, "SIGKILL")
}

func TestQuitIsPassedOnAndEndsNothing(t *testing.T) {
	r := rmarun(t, "-n", "3", self, "rank", "listen")
	r.expect(3, "ready")
	for range 2 {
		r.signal(unix.SIGQUIT)
		r.expect(3, "quit")
	}
	r.signal(unix.SIGTERM)
	r.expect(3, "terminated")
	r.finish(0)
}

func TestFirstFailureEndsTheJob(t *testing.T) {
	for _, c := range []struct {
		script string
		status int
		want   string
	}{
		{"exit 7", 7, "rmarun: rank 2 exited with status 7\n"},
		{"kill -9 $$", 137, "rmarun: rank 2 was killed by signal 9 (SIGKILL, killed)\n"},
	} {
		if out := rmarun(t, "-n", "2", "sleep", "600", ":", "-n", "1", "sh", "-c", c.script).finish(c.status); out != c.want {
			t.Errorf("got %q, want %q", out, c.want)
		}
	}
}

func TestAbortEndsEvenAJobThatKeepsGoing(t *testing.T) {
	for _, mode := range []string{"-keep-going=false", "-keep-going"} {
		rmarun(t, mode, "-n", "1", "sh", "-c", `"$0" rank join; sleep 600`, self, ":", "-n", "1", self, "rank", "abort").
			finish(9, "rank 1 aborted the job with status 9")
	}
}

func TestKeepGoing(t *testing.T) {
	for status, script := range map[int]string{0: "kill -9 $$", 5: "exit 5"} {
		r := prepare(t, "-keep-going", "-n", "1", "cat", ":", "-n", "1", "sh", "-c", script)
		in, err := r.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		if line := r.start().line(); !strings.HasPrefix(line, "rmarun: rank 1 ") {
			t.Errorf("got %q", line)
		}
		fmt.Fprintln(in, "still here")
		in.Close()
		r.finish(status, "still here")
	}
}

func TestNoBarrierWaitsForADeadRank(t *testing.T) {
	t.Setenv("RMA_TIMEOUT", "0")
	out := rmarun(t, "-keep-going", "-n", "3", self, "rank", "join", ":", "-n", "1", "sh", "-c", "kill -9 $$").finish(1)
	if strings.Count(out, "rank 3: rank failed") != 3 {
		t.Errorf("got %s", out)
	}
}

func TestMissingRankIsNamed(t *testing.T) {
	t.Setenv("RMA_TIMEOUT", "300ms")
	rmarun(t, "-n", "1", self, "rank", "join", ":", "-n", "1", "sleep", "600").finish(1, "rank 1: timed out")
}

func TestNoProcessIsLeft(t *testing.T) {
	// Every process of the job holds a FIFO, which therefore ends when the last one does.
	for name, end := range map[string]func(*running){
		"rmarun is killed": func(r *running) { r.signal(unix.SIGKILL); r.finish(-1) },
		"ranks end":        func(r *running) { r.signal(unix.SIGUSR1); r.finish(0) },
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "held")
			made := unix.Mkfifo(path, 0o600)
			fifo, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
			if err := errors.Join(made, err); err != nil {
				t.Fatal(err)
			}
			defer fifo.Close()
			r := rmarun(t, "-n", "3", "sh", "-c", `exec 9>"$0"; trap "" USR1; sleep 600 & trap "exit 0" USR1; echo ready; wait`, path)
			r.expect(3, "ready")
			end(r)
			if n, _ := fifo.Read(make([]byte, 1)); n != 0 {
				t.Error("the FIFO has data")
			}
		})
	}
}

func TestBind(t *testing.T) {
	const script = `echo $PMI_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)`
	cores, err := launch.Cores()
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	for rank := range len(cores) + 1 {
		want = append(want, fmt.Sprintf("%d %d\n", rank, cores[rank%len(cores)][0]))
	}
	rmarun(t, "-bind", " Core", "-n", strconv.Itoa(len(want)), "sh", "-c", script).finish(0, want...)

	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		t.Fatal(err)
	}
	_, ours, _ := strings.Cut(string(status), "Cpus_allowed_list:\t")
	rmarun(t, "-bind", "none", "-n", "1", "sh", "-c", script).finish(0, "0 "+strings.Fields(ours)[0]+"\n")
	rmarun(t, "-bind", "nic", "-n", "2", self, "rank", "join").finish(0, "1 of 2")
}

func TestOnlyWorkingCardsAttractRanks(t *testing.T) {
	verbs := nearVerbs([]ib.Device{
		{Ports: []ib.Port{{State: ib.PortDown}}, Cores: []int{0}},
		{Ports: []ib.Port{{State: ib.PortDown}, {State: ib.PortActive}}, Cores: []int{2, 3}},
	})
	sys := t.TempDir()
	for name, text := range map[string]string{
		"eth0/operstate": "down", "eth0/device/local_cpus": "3",
		"eth1/operstate": "up", "eth1/device/local_cpus": "c",
		"veth/operstate": "up",
	} {
		path := filepath.Join(sys, "class/net", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, got := range [][]launch.CPUs{verbs, nearInterfaces(locality.Sysfs(sys))} {
		if !reflect.DeepEqual(got, []launch.CPUs{{2, 3}}) {
			t.Errorf("got %v", got)
		}
	}
}
