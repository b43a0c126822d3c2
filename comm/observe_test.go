//go:build linux

package comm_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
)

func TestObserverSeesCalls(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		var mu sync.Mutex
		seen, count, begun := map[int][]string{}, 0, time.Now()
		waited := make(chan struct{})
		local(t, 2, func(world *comm.Comm) {
			c := must(world.Split(0, -world.Rank())) // events name world ranks
			if c.Rank() == 0 {
				check(comm.Send(c, []int32{1, 2, 3}, 1, 0))
				is(t, comm.Send(c, []int32{1}, 1, -5), rma.ErrArg)
				<-waited // a receive from a rank that has closed fails at once
				return
			}
			defer close(waited)
			must(comm.Recv(c, make([]int32, 10), comm.AnySource, 0))
			ended, end := context.WithCancel(t.Context())
			end()
			is(t, must(comm.Irecv(c, []byte{0}, 0, 1)).Wait(ended), context.Canceled)
		}, comm.WithTransport(link), comm.WithObserver(func(e comm.Event) {
			mu.Lock()
			defer mu.Unlock()
			seen[e.Rank] = append(seen[e.Rank], fmt.Sprintf("%s %d %q %d %v", e.Op, e.Peer, e.Transport, e.Bytes, e.Err != nil))
			if e.Start.Before(begun) || e.Duration < 0 || e.Start.Add(e.Duration).After(time.Now()) {
				t.Errorf("%+v does not lie in the test's time", e)
			}
		}), comm.WithObserver(func(comm.Event) {
			mu.Lock()
			defer mu.Unlock()
			count++
		}))
		split, closed := `comm.Split -1 "" 0 false`, `comm.Close -1 "" 0 false`
		equal(t, seen, map[int][]string{
			0: {split, `comm.Recv 1 "` + link + `" 12 false`, `comm.Irecv 1 "` + link + `" 1 false`, `rma.Wait -1 "" 0 true`, closed},
			1: {split, `comm.Send 0 "` + link + `" 12 false`, `comm.Send 0 "` + link + `" 0 true`, closed},
		})
		equal(t, count, 9)
	})
}

// trafficProgram sends 300 messages of 1,000 bytes from rank 0 to 1, which is more than leave at
// once. With an argument, the last rank is then killed, or aborts.
func trafficProgram() {
	comm.Main(func(c *comm.Comm) error {
		buf := make([]byte, 1000)
		var reqs []*rma.Request
		for i := 0; i < 300 && c.Rank() == 0; i++ {
			reqs = append(reqs, must(comm.Isend(c, buf, 1, 0)))
		}
		check(c.Barrier())
		for i := 0; i < 300 && c.Rank() == 1; i++ {
			must(comm.Recv(c, buf, 0, 0))
		}
		check(rma.WaitAll(context.Background(), reqs...))
		if must(c.Agree(true)); c.Rank() == c.Size()-1 && len(os.Args) > 1 {
			if os.Args[1] == "abort" {
				c.Abort(3)
			}
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		return nil
	})
}

func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + strings.ReplaceAll(pattern, " ", " +") + "$").MatchString(text) {
			t.Errorf("no line matches %q in:\n%s", pattern, text)
		}
	}
}

func TestStats(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		job := jobtest.Job{Program: "traffic", Ranks: 2, Env: via(link)}
		equal(t, job.Succeed(t).Stderr, "")
		job.Env = via(link, "RMA_STATS=1")
		const times = `( [0-9.]+[nµm]?s){3}`
		matches(t, job.Succeed(t).Stderr,
			"rank 0: operation transport calls errors bytes time mean longest",
			"rank 0: comm.Isend "+link+" 300 0 300000"+times,
			"rank 1: comm.Recv "+link+" 300 0 300000"+times,
			"rank 1: comm.Barrier - 1 0 0"+times,
			fmt.Sprint("rank 0: message credit stalls: ", 300-held/(1000+extra)),
			"rank 1: message credit stalls: 0",
			`rank 1: `+link+` .*stalls.*: \d+`)
		job.Args = []string{"abort"}
		matches(t, job.Run(t).Stderr, "rank 1: comm.Recv "+link+" 300 0 300000"+times)
	})
}

type traceEvent struct {
	Ph, Name string
	Pid      int
	Ts, Dur  float64
	Args     struct{ Name, Transport string }
}

func readTimeline(t *testing.T, dir string) (events []traceEvent) {
	t.Helper()
	files := must(filepath.Glob(dir + "/*.json"))
	if len(files) != 1 {
		t.Fatalf("the job wrote %q", files)
	}
	check(json.Unmarshal(must(os.ReadFile(files[0])), &events))
	return events
}

func TestTraceIsOneTimeline(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		dir := t.TempDir() + "/new/folder"
		jobtest.Job{Program: "traffic", Ranks: 3, Args: []string{"kill"}, Env: via(link, "RMA_TRACE="+dir), KeepGoing: true}.Succeed(t)
		counts, barriers := map[string]int{}, []traceEvent{}
		for _, e := range readTimeline(t, dir) {
			counts[fmt.Sprint(e.Pid, " ", e.Name, " ", e.Args.Name, e.Args.Transport)]++
			if e.Name == "comm.Barrier" {
				barriers = append(barriers, e)
			}
		}
		for key, want := range map[string]int{
			"0 comm.Isend " + link: 300, "1 comm.Recv " + link: 300, "0 comm.Close ": 1, "1 comm.Barrier ": 1,
			"0 process_name rank 0": 1, "2 process_name rank 2": 1,
		} {
			if counts[key] != want {
				t.Errorf("%d of %q, want %d", counts[key], key, want)
			}
		}
		for _, a := range barriers { // on one clock, no rank leaves a barrier before another enters it
			for _, b := range barriers {
				if a.Ts+a.Dur < b.Ts-clockError {
					t.Errorf("%+v ends before %+v begins", a, b)
				}
			}
		}
	})
}

// clockError is how far, in microseconds, the processes of one host may differ on the time.
const clockError = 1000

func stuckProgram() {
	comm.Main(func(c *comm.Comm) error {
		check(c.Barrier())
		r := must(comm.Irecv[byte](c, nil, 0, 1))
		go func() {
			for len(inside(c).Node.Progress.Waits()) < 2 {
				runtime.Gosched()
			}
			fmt.Println("stuck")
			_, _ = os.Stdin.Read([]byte{0}) // until it is closed
			check(comm.Send[byte](c, nil, 0, 0))
		}()
		r.Done()
		return errOf(comm.Recv[byte](c, nil, 0, 0))
	})
}

func TestQuitTellsWhatARankWaitsFor(t *testing.T) {
	dir := t.TempDir()
	cmd := jobtest.Job{Program: "stuck", Env: []string{"RMA_TRACE=" + dir}}.Command(t)
	in, out, errs := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe())), bufio.NewReader(must(cmd.StderrPipe()))
	check(cmd.Start())
	equal(t, must(out.ReadString('\n')), "stuck\n")
	for range 2 {
		check(cmd.Process.Signal(syscall.SIGQUIT))
		matches(t, must(errs.ReadString('\n')), `rank 0: waits for a message \(world rank 0\), since .*s`)
		equal(t, must(errs.ReadString('\n')), "rank 0: waits for requests: 1\n")
		equal(t, must(errs.ReadString('\n')), "rank 0: has an unmatched receive from world rank 0, with tag 0\n")
		equal(t, must(errs.ReadString('\n')), "rank 0: has an unmatched receive from world rank 0, with tag 1\n")
	}
	if !slices.ContainsFunc(readTimeline(t, dir), func(e traceEvent) bool { return e.Name == "comm.Irecv" }) {
		t.Error("the timeline lacks the calls before the signal")
	}
	check(in.Close())
	check(cmd.Wait())
}
