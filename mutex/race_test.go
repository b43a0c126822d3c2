package mutex

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

func local(t *testing.T, ranks int, transport string, run func(*comm.Comm) error) {
	t.Helper()
	if err := comm.Local(ranks, run, comm.WithTransport(transport)); err != nil {
		t.Fatal(err)
	}
}

func TestDowngradeKeepsWritersOutDuringARecall(t *testing.T) {
	local(t, 3, "tcp", func(c *comm.Comm) error {
		for range 8 {
			g := must1(CreateRW(c, 1, Quantum(time.Millisecond)))
			m := must1(g.Mutex(0, 0))
			if c.Rank() == 1 {
				must(m.Lock(forever))
				for range 20000 { // these make Downgrade slow
					_, cancel := context.WithCancel(m.Held())
					t.Cleanup(cancel)
				}
			}
			if must(c.Barrier()); c.Rank() == 1 {
				must(m.Downgrade())
			}
			for i := 0; i < 10 && c.Rank() == 2; i++ {
				if must1(m.TryLock()) {
					return errors.New("a writer beside a reader")
				}
			}
			must(c.Barrier())
			must(g.Free())
		}
		return nil
	})
}

func TestAHolderThatClosesIsDeadDuringARecall(t *testing.T) {
	local(t, 3, "tcp", func(c *comm.Comm) error {
		for i := range 200 {
			k := must1(CreateKeyed(c))
			m := k.For("a")
			if c.Rank() == 1 {
				must(m.Lock(forever))
			}
			must(c.Barrier())
			time.Sleep(time.Duration(i%100*(c.Rank()%2)) * time.Microsecond)
			for err, ok := error(nil), false; c.Rank() != 1 && err == nil; {
				if ok, err = m.TryLock(); ok {
					return errors.New("it got the mutex with no error")
				}
			}
			must(k.Close())
		}
		return nil
	})
}

func TestAReleaseOutlastsItsContextAndAClose(t *testing.T) {
	ended, cancel := context.WithCancel(forever)
	cancel()
	for _, transport := range transports {
		local(t, 2, transport, func(c *comm.Comm) error {
			data := make([]int, 1)
			w := must1(window.Create(c, data))
			must(w.LockAll())
			for round := 1; round <= 20; round++ {
				g := must1(Create(c, 1-c.Rank()))
				m := must1(g.Mutex(0, 0))
				if c.Rank() == 1 {
					must(m.Lock(forever))
					must(w.Put([]int{round}, 0, 0))
					if round%2 == 0 {
						_ = m.UnlockContext(ended)
					} else {
						_ = m.Cond(0).Wait(ended)
					}
					if err := errors.Join(m.UnlockContext(ended), m.Unlock()); !errors.Is(err, ErrNotHeld) {
						t.Errorf("a second unlock: %v", err)
					}
					must(g.Close())
				}
				if must(c.Barrier()); c.Rank() == 0 {
					must(m.Lock(forever))
					if must(w.Sync()); data[0] != round {
						t.Errorf("round %d finds %d", round, data[0])
					}
					must(g.Close())
				}
			}
			return w.UnlockAll()
		})
	}
}

func TestAKeyThatIsOnlyCachedSurvivesTwoLeaves(t *testing.T) {
	for round := range 60 {
		local(t, 3, transports[round%2], func(c *comm.Comm) error {
			k := must1(CreateKeyed(c))
			m := k.For("")
			for i := 0; m.home.rank != 0; i++ {
				m = k.For(strconv.Itoa(i))
			}
			for i := 0; c.Rank() == 1 && i < 3; i++ {
				must(m.Lock(forever))
				must(m.Unlock())
			}
			if must1(c.Agree(true)); c.Rank() < 2 {
				for began := time.Now(); time.Since(began) < time.Duration(c.Rank()*round*10)*time.Microsecond; {
					k.g.Node.Progress.Poll()
				}
				return c.Leave(forever)
			}
			for rank := range 2 {
				if _, err := comm.Recv(c, []byte{0}, rank, 0); !errors.Is(err, rma.ErrRankFailed) {
					return err
				}
			}
			return m.Lock(forever)
		})
	}
}
