//go:build linux

package lifetime

import (
	"context"
	"errors"
	"log"
	"os"
	"runtime/pprof"
	"slices"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/test/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Main(m, map[string]func(){
		"storm":         storm,
		"stale":         rank(storeToStaleSlices),
		"aliases":       rank(accumulateThroughAliases),
		"overlap":       rank(accumulateOntoItself),
		"stalled":       rank(floodAStalledRank),
		"many-locked":   closeManyLockedWindows,
		"waiters":       rank(wakeManyWaiters),
		"mappings":      rank(mapManyWindowsAndBlocks),
		"dead":          rank(outliveALargeRank),
		"closing-puts":  closeWhilePutting,
		"closing-order": rank(closeWithAnUngrantedLock),
		"no-orphan":     rank(freeWhileLocking),
		"closing-locks": rank(closeWithLocks),
	})
}

func rank(body func(*comm.Comm)) func() {
	return func() {
		defer watchdog().Stop()
		comm.Main(func(world *comm.Comm) error { body(world); return nil })
	}
}

// watchdog ends a rank that hangs, with its stacks.
func watchdog() *time.Timer {
	return time.AfterFunc(2*time.Minute, func() {
		_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
		log.Fatal("the rank hangs")
	})
}

func onEachTransport(t *testing.T, job jobtest.Job) {
	for _, transport := range []string{"shm", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			job.Env = []string{"RMA_TRANSPORT=" + transport}
			job.Succeed(t)
		})
	}
}

var forever = context.Background()

func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func errOf[T any](_ T, err error) error { return err }

func expect(ok bool, format string, args ...any) {
	if !ok {
		log.Panicf(format, args...)
	}
}

func all(s []int64, v int64) bool { return slices.Min(s) == v && slices.Max(s) == v }
