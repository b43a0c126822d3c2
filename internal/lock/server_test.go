package lock

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/shm"
)

// A participant is one rank of a table with one mutex. Rank 0 maps it, and its server acts for the others.
type participant struct {
	Client
	table Table
	world *communicator.Comm
	fork  *communicator.Comm
	mem   []byte
}

func (*participant) Place(int, transport.Header, int) []byte { return nil }
func (m *participant) Deliver(from int, h transport.Header, payload []byte) {
	m.table.Deliver(from, &h, payload)
}
func (m *participant) Lost(rank int) {
	m.table.Server.Lock()
	defer m.table.Server.Unlock()
	m.table.Server.Evict(rank)
}
func (m *participant) Open() {
	m.table.Open(m.fork.Group(), m.mem, nil)
	m.Init(&m.table, ID{}, m.mem, nil)
}
func (*participant) Stop()      {}
func (*participant) Slow(int)   {}
func (*participant) Leave()     {}
func (m *participant) Release() { m.table.Server.Close() }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func play(roles ...func(*participant)) {
	var ranks sync.WaitGroup
	var domain shm.Domain
	for rank, job := range bootstrap.InProcess(len(roles)) {
		ranks.Go(func() {
			m := &participant{world: must(communicator.Start(node.Config{Job: job, Domain: &domain}))}
			if m.table.Config = (Config{Mutex: true, Readers: true}); rank == 0 {
				m.mem = memory(len(roles), true)
			}
			check(m.world.Fork(nil, nil, func(child *communicator.Comm, _ [][]byte) (group.Resource, error) { m.fork = child; return m, nil }))
			if roles[rank](m); m.world.Group().Usable() == nil {
				check(errors.Join(m.fork.Group().Free(), m.world.Group().Close()))
			}
		})
	}
	ranks.Wait()
}

// meet is so many barriers of the live ranks.
func (m *participant) meet(times int) {
	for range times {
		must(m.world.Agree(true))
	}
}

func (m *participant) expect(mode Mode, want Result) {
	if o, _, err := m.Acquire(context.Background(), mode); err != nil || o.Result != want {
		panic(fmt.Sprintf("rank %d got %+v, %v", m.me(), o, err))
	}
}

func (m *participant) lockAndUnlock(mode Mode) {
	m.expect(mode, Granted)
	check(m.Unlock(mode))
}

// asleepIn starts a call, and returns once it sleeps. The result waits for the call.
func (m *participant) asleepIn(call func()) (wait func()) {
	var done sync.WaitGroup
	done.Go(call)
	for !slices.ContainsFunc(m.world.Group().Node.Progress.Waits(), func(s string) bool { return strings.Contains(s, "a mutex") }) {
		runtime.Gosched()
	}
	return done.Wait
}

// handOver passes the mutex to a rank that is in takeOver, and has its own place kept for an hour.
func (m *participant) handOver() {
	m.expect(Write, Granted)
	m.meet(2)
	check(m.releaseByServer(verbRelease, Write, time.Hour))
}

func (m *participant) takeOver() {
	m.meet(1)
	locked := m.asleepIn(func() { m.expect(Write, Granted) })
	m.meet(1)
	locked()
}

// Rank 0's second lock is granted only if rank 1's reservation is given up.
func TestAReservationIsGivenUp(t *testing.T) {
	for name, next := range map[string]func(*participant){
		"when idle":   func(m *participant) { m.released(true); m.meet(1) },
		"by a reader": func(m *participant) { m.meet(1); m.lockAndUnlock(Read) },
		"by a cancelled lock": func(m *participant) {
			ctx, cancel := context.WithCancel(t.Context())
			cancelled := m.asleepIn(func() {
				if _, _, err := m.Acquire(ctx, Write); !errors.Is(err, context.Canceled) {
					t.Errorf("got %v", err)
				}
			})
			cancel()
			cancelled()
			m.meet(1)
		},
	} {
		t.Run(name, func(*testing.T) {
			play(func(m *participant) {
				m.takeOver()
				m.meet(2)
				check(m.Unlock(Write))
				m.meet(1)
				m.lockAndUnlock(Write)
			}, func(m *participant) {
				m.handOver()
				m.meet(1)
				next(m)
				m.meet(1)
			})
		})
	}
}

func TestAFailedRepairKeepsNoReservation(*testing.T) {
	repair := func(m *participant) {
		if o := must(m.BeginRepair(2)); o.Result != Granted {
			panic(o)
		}
	}
	play(func(m *participant) {
		m.meet(3)
		repair(m)
		check(m.Unlock(Write))
		m.lockAndUnlock(Write)
	}, func(m *participant) {
		m.handOver()
		m.expect(Write, OwnerDied)
		repair(m)
		m.AbandonRepair(2)
		m.meet(1)
	}, func(m *participant) {
		m.takeOver()
		check(m.world.Group().Node.Close(false))
	})
}

func TestAGrantThatCrossesACancellationGoesBack(t *testing.T) {
	play(func(*participant) {}, func(m *participant) {
		cross := func(mode Mode) {
			const endedCall = 1 << 40
			m.table.post(address{}, verbAcquire, uint8(mode), 0, endedCall)
			m.table.post(address{}, verbCancel, uint8(mode), 0, 0)
		}
		if cross(Write); must(m.TryAcquire(context.Background(), Write)).Result != Granted {
			t.Error("the rank's next call finds the mutex busy")
		}
		check(m.Unlock(Write))
		cross(Read)
		m.lockAndUnlock(Write)
	})
}
