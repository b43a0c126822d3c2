//go:build chaos

package chaos

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A report is a line of a rank's output.
type report struct {
	Word   string
	Values []int64 `json:",omitempty"`
}

// What a rank reports.
const (
	saysUp          = "up"
	saysReady       = "ready"
	saysAt          = "at" // its spot
	saysThrough     = "through"
	saysCount       = "count"  // the value that it wrote, and its token
	saysTicket      = "ticket" // the value that it made
	saysEpoch       = "epoch"  // the value that it wrote
	saysAccumulated = "accumulated"
	saysRepaired    = "repaired" // the dead rank
	saysTotals      = "totals"   // the count, the tickets, the epochs, and the least and greatest of the vector
	saysSide        = "side"     // the ranks that Shrink left it with; none without a quorum
)

// A round is one job, and one fault.
type round struct {
	plan
	site      site
	processes [mostRanks]*process
	overdue   <-chan time.Time
	raging    bool // the fault has struck, and is not over
}

type process struct {
	*exec.Cmd
	in     io.Writer
	said   map[string]chan struct{} // closed by the word's report
	ended  chan struct{}
	errors strings.Builder

	reports []report // readable once it has ended
}

// play runs the round, and audits it.
func (r *round) play() (err error) {
	r.overdue = time.After(time.Minute + 10**silence)
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
		r.tearDown()
		if err == nil {
			err = r.audit()
		}
	}()
	all := r.all()
	for _, rank := range all {
		r.start(rank)
	}
	r.await(saysUp, all...)
	r.tell(orderStart, all...)
	r.await(saysReady, all...)
	if r.FirstVictim != nobody {
		r.await(saysAt, r.FirstVictim)
		r.signal(r.FirstVictim, syscall.SIGKILL)
	}
	r.await(saysAt, r.Dweller)
	time.Sleep(r.Delay)
	r.strike()
	if r.Eager || !slices.Contains(r.struck(), r.Dweller) {
		r.tell(orderGo, r.Dweller)
	}
	if r.Brief != 0 {
		time.Sleep(r.Brief)
		r.relent()
		r.tell(orderCalm, all...)
		r.await(saysThrough, all...)
	} else {
		r.tell(orderCalm, all...)
		r.await(saysThrough, r.survivors()...)
		r.relent()
		r.tell(orderReturn, all...)
		r.await("", r.doomed()...)
	}
	r.tell(orderEnd, all...)
	r.await("", all...)
	return nil
}

func (p plan) survivors() []int {
	return slices.DeleteFunc(p.all(), func(rank int) bool { return slices.Contains(p.doomed(), rank) })
}

func (r *round) strike() {
	r.raging = true
	switch host := r.host(r.Victim); r.Fault {
	case kill:
		if r.signal(r.Victim, syscall.SIGKILL); r.Heir != nobody {
			time.Sleep(r.HeirDelay)
			r.signal(r.Heir, syscall.SIGKILL)
		}
	case stop:
		r.signal(r.Victim, syscall.SIGSTOP)
		awaitStop(r.processes[r.Victim].Process.Pid)
	case partition, oneWay:
		check(r.site.cut(host, r.Fault == partition, slices.DeleteFunc(slices.Clone(r.Hosts), func(h int) bool { return h == host })...))
	case brokenTie:
		check(r.site.cut(host, true, r.host(r.OtherEnd)))
	case reset:
		check(r.site.reset(host))
	default:
		r.tell(orderSuffer, r.Victim)
	}
}

// awaitStop returns once all threads of a child have stopped, as one could still obey an order.
func awaitStop(pid int) {
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		err = unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
	}
}

func (r *round) relent() {
	r.raging = false
	switch r.Fault {
	case stop:
		r.signal(r.Victim, syscall.SIGCONT)
	case partition, oneWay, brokenTie, reset:
		check(r.site.heal(r.host(r.Victim)))
	}
	r.tell(orderGo, r.Dweller)
}

func (r *round) start(rank int) {
	argv := r.site.on(r.host(rank), self, "rank", string(must(json.Marshal(r.plan))))
	p := &process{Cmd: exec.Command(argv[0], argv[1:]...), said: map[string]chan struct{}{}, ended: make(chan struct{})}
	timeout, transport := *silence, ""
	if r.Fault == kill {
		timeout = 0 // a death must need none
	}
	if r.Layout == loopback {
		transport = "tcp"
	}
	p.Env = append(os.Environ(), fmt.Sprint("RMA_RANK=", rank), fmt.Sprint("RMA_SIZE=", len(r.Hosts)),
		fmt.Sprintf("RMA_ROOT=%s:%d", address(0), 10000+r.Seed%10000), fmt.Sprint("RMA_SECRET=the-secret-of-round-", r.Seed),
		fmt.Sprint("RMA_TIMEOUT=", timeout), "RMA_TRANSPORT="+transport, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	for _, word := range []string{saysUp, saysReady, saysAt, saysThrough} {
		p.said[word] = make(chan struct{})
	}
	p.in, p.Stderr = must(p.StdinPipe()), &p.errors
	out := must(p.StdoutPipe())
	check(p.Start())
	r.processes[rank] = p
	go p.listen(out)
}

func (p *process) listen(out io.Reader) {
	defer close(p.ended)
	for lines := bufio.NewScanner(out); lines.Scan(); {
		var said report
		check(json.Unmarshal(lines.Bytes(), &said))
		if p.reports = append(p.reports, said); p.said[said.Word] != nil {
			close(p.said[said.Word])
		}
	}
	_ = p.Wait() // the audit looks at its state
}

func (r *round) tell(order string, ranks ...int) {
	for _, rank := range ranks {
		_, _ = fmt.Fprintln(r.processes[rank].in, order) // it may be dead
	}
}

func (r *round) signal(rank int, sig os.Signal) {
	if err := r.processes[rank].Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		check(err)
	}
}

// await waits until each of the ranks has said a word, or has ended.
func (r *round) await(word string, ranks ...int) {
	for _, rank := range ranks {
		select {
		case <-r.processes[rank].said[word]:
		case <-r.processes[rank].ended:
		case <-r.overdue:
			r.interrogate()
			panic(fmt.Sprintf("a hang: rank %d has neither ended nor said %q", rank, word))
		}
	}
}

// interrogate has each rank say what it waits for, and then print its stacks.
func (r *round) interrogate() {
	for _, sig := range []os.Signal{syscall.SIGQUIT, syscall.SIGABRT} {
		for rank := range r.Hosts {
			r.signal(rank, sig)
		}
		time.Sleep(2 * time.Second)
	}
}

func (r *round) tearDown() {
	for rank, p := range r.processes {
		if p != nil {
			r.signal(rank, syscall.SIGKILL)
			<-p.ended
		}
	}
	if r.raging {
		r.relent()
	}
}

// transcript returns the last reports of each rank, and its errors.
func (r *round) transcript() (text string) {
	for rank, p := range r.processes {
		if p != nil {
			text += fmt.Sprintf("rank %d: %v: %v\n%s", rank, p.ProcessState, p.reports[max(len(p.reports)-6, 0):], &p.errors)
		}
	}
	return text
}
