package pmi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// connect returns initialised clients of one server.
func connect(t *testing.T, size int, abort func(rank, code int)) []*Client {
	server := NewServer(size, abort)
	var clients []*Client
	for rank := range size {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			_ = server.Serve(theirs, rank, 0) // the client sees any error as the end of its connection
		}()
		c := NewClient(ours)
		t.Cleanup(func() { c.Close() })
		if err := c.Init(); err != nil {
			t.Fatal(err)
		}
		clients = append(clients, c)
	}
	return clients
}

func each(clients []*Client, f func(rank int, c *Client)) {
	var wg sync.WaitGroup
	for rank, c := range clients {
		wg.Go(func() { f(rank, c) })
	}
	wg.Wait()
}

func TestValuesCrossABarrier(t *testing.T) {
	each(connect(t, 5, nil), func(rank int, c *Client) {
		value := func(rank int) string { return strings.Repeat(fmt.Sprint(rank), c.ValueLimit()) }
		if err := errors.Join(c.Put(fmt.Sprint("k", rank), value(rank)), c.Barrier()); err != nil {
			t.Error(err)
		}
		next := (rank + 1) % 5
		if got, err := c.Get(fmt.Sprint("k", next)); err != nil || got != value(next) {
			t.Errorf("rank %d got %q, %v", rank, got, err)
		}
		if _, err := c.Get("absent"); !errors.Is(err, ErrProtocol) {
			t.Errorf("absent key: %v", err)
		}
		if err := c.Put(strings.Repeat("k", maxKey+1), "v"); !errors.Is(err, ErrProtocol) {
			t.Errorf("long key: %v", err)
		}
		if err := c.Finalize(); err != nil {
			t.Error(err)
		}
	})
}

func TestBarrierFailsOnceARankIsGone(t *testing.T) {
	each(connect(t, 4, nil), func(rank int, c *Client) {
		if rank == 2 {
			c.Close()
			return
		}
		for range 2 {
			if err, ok := errors.AsType[*GoneError](c.Barrier()); !ok || err.Rank != 2 {
				t.Errorf("rank %d: got %v", rank, err)
			}
		}
	})
}

func TestLatecomersBlameTheSameRankAsTheOneThatGaveUp(t *testing.T) {
	clients := connect(t, 3, nil)
	if err := clients[0].conn.SetReadDeadline(time.Now()); err != nil {
		t.Fatal(err)
	}
	for _, c := range []*Client{clients[0], clients[2]} {
		if err, ok := errors.AsType[*MissingError](c.Barrier()); !ok || *err != (MissingError{Rank: 1, Count: 2}) {
			t.Errorf("got %v", err)
		}
		c.Close()
	}
}

func TestAbort(t *testing.T) {
	aborts := make(chan [2]int, 1)
	if err := connect(t, 2, func(rank, code int) { aborts <- [2]int{rank, code} })[1].Abort(7); err != nil {
		t.Fatal(err)
	}
	if got := <-aborts; got != [2]int{1, 7} {
		t.Errorf("got rank and code %v", got)
	}
}

// script is a connection that says what it was given and keeps what it is told.
type script struct {
	net.Conn
	says  io.Reader
	heard bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)  { return s.says.Read(p) }
func (s *script) Write(p []byte) (int, error) { return s.heard.Write(p) }

func TestServerRefusesWhatIsNotPMI(t *testing.T) {
	for _, input := range []string{"hello\n", "cmd=spawn\n", "cmd=put value=" + strings.Repeat("x", maxLine)} {
		if err := NewServer(1, nil).Serve(&script{says: strings.NewReader(input)}, 0, 0); !errors.Is(err, ErrProtocol) {
			t.Errorf("%.20q: got %v", input, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("cmd=get_result rc=-1 msg=key not found value=a=b\n")
	f.Add("= cmd= cmd=x")
	f.Fuzz(func(t *testing.T, line string) {
		m, err := parse(line)
		if err != nil {
			if !errors.Is(err, ErrProtocol) {
				t.Fatal(err)
			}
			return
		}
		var written string
		for key, value := range m {
			written += key + "=" + value + " "
		}
		if again, err := parse(written); err != nil || !maps.Equal(m, again) {
			t.Fatalf("%q became %q, %v", m, again, err)
		}
	})
}

func FuzzServer(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=get_maxes\ncmd=put key=a value=b\ncmd=get key=a\ncmd=finalize\n")
	f.Add("cmd=barrier_give_up\ncmd=barrier_in\ncmd=barrier_give_up\ncmd=barrier_in\ncmd=abort exitcode=x\n")
	f.Fuzz(func(t *testing.T, input string) {
		conn := &script{says: strings.NewReader(input)}
		if err := NewServer(2, func(int, int) {}).Serve(conn, 1, 0); err != nil && !errors.Is(err, ErrProtocol) {
			t.Fatal(err)
		}
		answers := 0
		for line := range strings.Lines(conn.heard.String()) {
			if _, err := parse(line); err != nil || len(line) > maxLine {
				t.Fatalf("answered %q", line)
			}
			answers++
		}
		if answers > strings.Count(input, "\n") {
			t.Fatalf("more answers than requests: %q", &conn.heard)
		}
	})
}

func FuzzClient(f *testing.F) {
	f.Add("cmd=initack\ncmd=set size=2\ncmd=set rank=1\ncmd=set debug=0\n" +
		"cmd=response_to_init rc=0\ncmd=maxes vallen_max=1024\ncmd=my_kvsname kvsname=k\ncmd=put_result\ncmd=barrier_out rc=1 gone=3\n")
	f.Fuzz(func(t *testing.T, answers string) {
		conn := &script{says: strings.NewReader(answers)}
		c := NewClient(conn)
		if _, _, err := c.Identify(0); err != nil || c.Init() != nil {
			return
		}
		_, _ = c.Put(strings.Repeat("k", maxKey), strings.Repeat("v", c.ValueLimit())), c.Barrier() // any outcome is fine
		for line := range strings.Lines(conn.heard.String()) {
			if len(line) > maxRequest {
				t.Fatalf("sent a line of %d bytes", len(line))
			}
		}
	})
}
