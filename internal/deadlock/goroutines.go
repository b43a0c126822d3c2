package deadlock

import (
	"reflect"
	"slices"
	"strings"

	"github.com/onesided/onesided/internal/sys"
)

// module is the start of the names of the library's functions.
var module = strings.TrimSuffix(reflect.TypeFor[Watchdog]().PkgPath(), "internal/deadlock")

// The functions in which a goroutine is one of the rank's sleepers, and those in which it waits only for sleepers.
var (
	sleeps   = []string{"/internal/progress.(*Waiter).sleep(", "/internal/progress.(*Engine).Block("}
	followUp = []string{"/internal/group.(*Group).closeWorld(", "/internal/win.(*resource).Leave(", "/internal/collective.(*Team).begin("}
)

// passiveStates are those that only another goroutine can end. A channel may be a timer's.
var passiveStates = []string{
	"sync.WaitGroup.Wait", "sync.Mutex.Lock", "sync.RWMutex.Lock", "sync.RWMutex.RLock", "sync.Cond.Wait",
	"select (no cases)", "chan receive (nil chan)", "chan send (nil chan)", "coroutine",
}

// classify says whether any goroutine could end a wait. sleepers is how many this rank has, or -1 if the
// goroutines are those of several ranks.
func classify(all []sys.Goroutine, sleepers int) status {
	result, asleep := stuck, 0
	for _, g := range all {
		isIn := func(functions []string) bool {
			return slices.ContainsFunc(functions, func(f string) bool { return strings.Contains(g.Stack, f) })
		}
		frames := framesOf(g)
		switch isPassive := slices.Contains(passiveStates, g.State); {
		case isIn(sleeps):
			if asleep++; g.State != "select" {
				return active
			}
		case len(frames) == 0:
			result = unsure
		case isOurs(frames[len(frames)-1]) || strings.HasPrefix(frames[len(frames)-1], "os/signal."):
		case (isPassive || g.State == "chan receive" || strings.Contains(frames[0], "sys.(*Mutex).")) && isIn(followUp):
		case isPassive && !isOurs(frames[0]): // one of the library's goroutines may hold a lock of its own
		case g.State == "chan receive" && strings.HasPrefix(frames[0], "testing."): // it waits for a test
		default:
			result = unsure
		}
	}
	if sleepers >= 0 && asleep != sleepers { // the process has another world
		return unsure
	}
	return result
}

// framesOf returns a goroutine's calls, the innermost first, each with its file. It leaves out those of package sync.
func framesOf(g sys.Goroutine) (frames []string) {
	calls, _, _ := strings.Cut(g.Stack, "created by ")
	for frame := range strings.Lines(strings.ReplaceAll(calls, "\n\t", " ")) {
		if len(frames) > 0 && strings.HasPrefix(frame, "runtime.goexit(") { // it shows below a method that has yet to start
			break
		}
		if !strings.HasPrefix(frame, "sync.") && !strings.HasPrefix(frame, "internal/sync.") {
			frames = append(frames, frame)
		}
	}
	return frames
}

func isOurs(frame string) bool {
	name, ours := strings.CutPrefix(frame, module)
	return ours && !strings.Contains(name, "_test.go:") &&
		(strings.HasPrefix(name, "internal/") || strings.HasPrefix(name, "ib.") || strings.HasPrefix(name, "ib/"))
}

// withoutCallers leaves out the goroutines that have called comm.Local, and those that started them. They are no rank's.
func withoutCallers(all []sys.Goroutine) []sys.Goroutine {
	byID, callers := map[string]sys.Goroutine{}, map[string]bool{}
	for _, g := range all {
		byID[g.ID] = g
	}
	for _, g := range all {
		for ok := strings.Contains(g.Stack, module+"comm.Local("); ok && !callers[g.ID]; g, ok = byID[g.Parent()] {
			callers[g.ID] = true
		}
	}
	return slices.DeleteFunc(all, func(g sys.Goroutine) bool {
		return callers[g.ID] && (g.State == "select" || g.State == "chan receive")
	})
}
