package progress

import (
	"os"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// A transport's goroutine needs one of Go's processors to serve a peer. If goroutines that compute
// hold them all, it waits out their time slices. So the process gets a spare one for each transport.
//
// A program that starts GOMAXPROCS workers after that takes the spares too. When that is seen, they
// are added again, but only once: a program that keeps asking would make them grow without end.
type spares struct {
	mu        sync.Mutex
	users     int  // the ranks of this process
	program   int  // its own GOMAXPROCS
	automatic bool // that was the runtime's choice, which follows the cores and their quota
	raised    int  // what that was raised to
	second    int  // the spares that may still be added
	looked    time.Duration
	samples   [2]metrics.Sample
}

var processors = spares{samples: [...]metrics.Sample{
	{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"},
}}

// SpareProcessors makes room for the goroutine of each transport that reaches another process.
func (e *Engine) SpareProcessors() {
	near := 0
	for rank := range e.Peers {
		if e.isNear(rank) {
			near++
		}
	}
	if e.spared = true; e.InProcess {
		processors.spare(0)
	} else {
		processors.spare(len(e.Network) + min(near-1, 1)) // this rank itself is near
	}
}

// ReturnProcessors undoes SpareProcessors, if that was called.
func (e *Engine) ReturnProcessors() {
	if e.spared {
		processors.restore()
	}
}

// restore gives the program its setting back after its last rank, unless it has made another.
func (s *spares) restore() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	switch {
	case runtime.GOMAXPROCS(0) != s.raised:
	case s.automatic:
		runtime.SetDefaultGOMAXPROCS()
	default:
		runtime.GOMAXPROCS(s.program)
	}
	s.raised, s.second, s.automatic = 0, 0, false
}

// CheckProcessors is for a transport's goroutine that has just been woken.
func CheckProcessors() { processors.check() }

// spare makes room for so many servers, and for one beside a program of one processor in any case.
func (s *spares) spare(servers int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users++; runtime.GOMAXPROCS(0) != s.raised {
		s.program, s.raised, s.automatic = runtime.GOMAXPROCS(0), 0, false
	}
	want := 2
	if servers > 0 {
		want = s.program + servers
	}
	if now := runtime.GOMAXPROCS(0); now < want {
		if s.raised == 0 && os.Getenv("GOMAXPROCS") == "" {
			runtime.SetDefaultGOMAXPROCS() // nothing else tells
			s.automatic = runtime.GOMAXPROCS(0) == now
		}
		runtime.GOMAXPROCS(want)
		s.raised, s.second = want, servers
	}
}

// check is for a server that has just been woken. If it had to wait for a processor, the goroutine
// that it took it from is waiting now.
func (s *spares) check() {
	if !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	now := sys.Now()
	if s.second == 0 || now-s.looked < time.Millisecond {
		return
	}
	s.looked = now
	metrics.Read(s.samples[:])
	running, waiting := s.samples[0].Value.Uint64(), s.samples[1].Value.Uint64()
	if running >= uint64(s.raised) && waiting > 0 && runtime.GOMAXPROCS(0) == s.raised {
		s.raised, s.second = s.raised+s.second, 0
		runtime.GOMAXPROCS(s.raised)
	}
}
