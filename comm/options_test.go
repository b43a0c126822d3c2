//go:build linux

package comm_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

func TestBadOptions(t *testing.T) {
	transporttest.CheckLeaks(t)
	for text, option := range map[string]comm.Option{
		"nil Option":           nil,
		`WithTransport("udp")`: comm.WithTransport("udp"),
		"WithTimeout(-1s)":     comm.WithTimeout(-time.Second),
		"WithObserver(nil)":    comm.WithObserver(nil),
	} {
		says(t, comm.Local(3, (*comm.Comm).Barrier, option), rma.ErrArg, text)
		says(t, errOf(comm.Init(option)), rma.ErrArg, text)
	}
}

func TestBadVariables(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(os.WriteFile(file, nil, 0o600))
	for name, value := range map[string]string{"RMA_TRANSPORT": "udp", "RMA_TIMEOUT": "5", "RMA_STATS": "2", "RMA_TRACE": file} {
		t.Run(name, func(t *testing.T) {
			transporttest.CheckLeaks(t)
			t.Setenv(name, value)
			says(t, comm.Local(2, (*comm.Comm).Barrier), rma.ErrArg, name, value)
		})
	}
}

func TestOptionsOverrideVariables(t *testing.T) {
	t.Setenv("RMA_TRANSPORT", "TCP")
	t.Setenv("RMA_TIMEOUT", "5m")
	local(t, 2, func(c *comm.Comm) { equal(t, c.Transport(0), "tcp") })
	local(t, 2, func(c *comm.Comm) {
		equal(t, c.Transport(0), "shm")
		equal(t, inside(c).Node.Settings.Timeout, 0)
	}, comm.WithTransport(""), comm.WithTimeout(0))
}

func TestInitWithoutALauncher(t *testing.T) {
	world := must(comm.Init())
	equal(t, []int{world.Rank(), world.Size()}, []int{0, 1})
	for _, name := range allNames {
		check(collective(world, name, 3, 0))
	}
	check(world.Close())
}

// A seat is one rank of a program that has a communicator of its own.
type seat struct {
	rank int
	in   [][]chan []byte // by receiver and sender
}

func (s seat) Rank() int { return s.rank }
func (s seat) Size() int { return len(s.in) }

func (s seat) AllGatherU8(dest, orig []uint8) error {
	for _, in := range s.in {
		in[s.rank] <- append([]byte(nil), orig...)
	}
	for from, in := range s.in[s.rank] {
		copy(dest[from*len(orig):], <-in)
	}
	return nil
}

// joinAll joins a rank for each option, and gives body the result.
func joinAll(opts []comm.Option, body func(*comm.Comm, error)) {
	in := make([][]chan []byte, len(opts))
	for to := range in {
		for range in {
			in[to] = append(in[to], make(chan []byte, 2))
		}
	}
	var ranks sync.WaitGroup
	for rank, opt := range opts {
		ranks.Go(func() { body(comm.Join(seat{rank, in}, opt)) })
	}
	ranks.Wait()
}

func TestJoin(t *testing.T) {
	free, tcp, shm := comm.WithTransport(""), comm.WithTransport("tcp"), comm.WithTransport("shm")
	for link, opts := range map[string][]comm.Option{"shm": {free, free, free}, "tcp": {free, tcp, free}} {
		joinAll(opts, func(c *comm.Comm, err error) {
			check(err)
			equal(t, c.Transport((c.Rank()+1)%3), link)
			check(collective(c, "Alltoall", 200, 0))
			check(c.Close())
		})
	}
	transporttest.CheckLeaks(t)
	joinAll([]comm.Option{tcp, free, shm}, func(_ *comm.Comm, err error) { says(t, err, rma.ErrMismatch, "RMA_TRANSPORT") })
	joinAll([]comm.Option{free, nil, free}, func(_ *comm.Comm, err error) {
		is(t, err, rma.ErrArg)
		equal(t, blamed(err), 1)
	})
	is(t, errOf(comm.Join(nil)), rma.ErrArg)
}
