package sys

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// Goroutine is one goroutine of a stack dump.
type Goroutine struct {
	ID    string
	State string // such as "runnable", "select" or "sync.WaitGroup.Wait"
	Stack string // the lines that follow those
}

// Parent returns the ID of the goroutine that started g, or "".
func (g Goroutine) Parent() string {
	_, creation, _ := strings.Cut(g.Stack, "created by ")
	_, id, _ := strings.Cut(creation, " in ")
	id, _, _ = strings.Cut(id, "\n")
	return id
}

// Goroutines returns all goroutines but the caller's. It stops the world for a time that grows with
// their number.
func Goroutines() (all []Goroutine) {
	dump := make([]byte, 1<<10*(runtime.NumGoroutine()+16))
	n := runtime.Stack(dump, true)
	for ; n == len(dump); n = runtime.Stack(dump, true) {
		dump = make([]byte, 2*len(dump))
	}
	for _, text := range strings.Split(string(dump[:n]), "\n\n")[1:] {
		head, stack, _ := strings.Cut(text, "\n")
		id, state, _ := strings.Cut(head, " [")
		all = append(all, Goroutine{id, state[:max(strings.IndexAny(state, ",]"), 0)], stack})
	}
	return all
}

// Callers of preempted that arrive during one dump share the next, or closing many windows would take quadratic time.
var dumps struct {
	taking sync.Mutex
	mu     sync.Mutex
	next   func() []Goroutine // nil unless somebody waits for it
}

// preempted returns the goroutines that wait for a processor, at some moment after the call.
func preempted() []Goroutine {
	dumps.mu.Lock()
	if dumps.next == nil {
		dumps.next = sync.OnceValue(func() []Goroutine {
			dumps.taking.Lock()
			defer dumps.taking.Unlock()
			runtime.Gosched() // others may be about to join
			dumps.mu.Lock()
			dumps.next = nil
			dumps.mu.Unlock()
			return slices.DeleteFunc(Goroutines(), func(g Goroutine) bool { return g.State != "runnable" && g.State != "preempted" })
		})
	}
	dump := dumps.next
	dumps.mu.Unlock()
	return dump()
}

// AwaitPreempted returns once every goroutine that is now preempted inside a certain function has
// run again. is gets its stack.
func AwaitPreempted(is func(stack string) bool) {
	var waiting map[Goroutine]bool
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, time.Second) {
		still := map[Goroutine]bool{}
		for _, g := range preempted() {
			if waiting == nil && is(g.Stack) || waiting[g] {
				still[g] = true
			}
		}
		if waiting = still; len(waiting) == 0 {
			return
		}
		time.Sleep(pause)
	}
}

// inPanic is the address in the runtime to which a panic's deferred calls return.
var inPanic = func() (pc uintptr) {
	defer func() {
		var callers [8]uintptr
		for _, pc = range callers[:runtime.Callers(1, callers[:])] {
			if runtime.FuncForPC(pc).Name() == "runtime.gopanic" {
				break
			}
		}
		_ = recover()
	}()
	panic("recovered at once")
}()

// Panicking reports whether the caller runs in a deferred call of a panic.
func Panicking() bool {
	var callers [64]uintptr
	return slices.Contains(callers[:runtime.Callers(2, callers[:])], inPanic)
}
