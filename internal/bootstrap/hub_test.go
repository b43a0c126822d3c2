package bootstrap

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/onesided/onesided/rma"
)

// testHub returns a hub on loopback whose port is already open, and its address.
func testHub(t *testing.T) (hub, string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	h := hubAt(t, l.Addr().String(), "secret")
	h.listen = func() (net.Listener, error) { return l, nil }
	return h, l.Addr().String()
}

func hubAt(t *testing.T, address, password string) hub {
	h, err := tcpHub(address, password, false)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// visit starts a rank, which leaves as soon as it knows the secret, and sends its error to results.
func visit(h hub, p place, timeout time.Duration, results chan<- error) {
	go func() {
		job, err := h.open(p, within(timeout))
		if err == nil {
			err = job.Close(true)
		}
		results <- err
	}()
}

func expect(t *testing.T, err, cause error, rank int) {
	t.Helper()
	if e, ok := errors.AsType[*rma.Error](err); !ok || e.Rank != rank || !errors.Is(err, cause) {
		t.Errorf("got %v, want rank %d: %v", err, rank, cause)
	}
}

func TestMissingRankIsNamedOnAllRanks(t *testing.T) {
	const short = 500 * time.Millisecond
	for _, timeouts := range [][2]time.Duration{{short, 0}, {0, short}} {
		h, _ := testHub(t)
		results := make(chan error)
		for rank, timeout := range timeouts {
			visit(h, place{rank, 3}, timeout, results)
		}
		for range timeouts {
			expect(t, <-results, rma.ErrTimeout, 2)
		}
	}
}

func TestMissingRoot(t *testing.T) {
	_, err := hubAt(t, freeAddress(t), "secret").open(place{1, 2}, within(50*time.Millisecond))
	expect(t, err, rma.ErrTimeout, 0)
}

func TestStrangersAreDroppedAndTheJobStarts(t *testing.T) {
	h, address := testHub(t)
	results := make(chan error)
	visit(h, place{0, 2}, 0, results)
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}

	garbage := dial()
	if _, err := garbage.Write(bytes.Repeat([]byte("garbage"), 100)); err != nil {
		t.Fatal(err)
	}
	if answer, _ := io.ReadAll(garbage); len(bytes.Trim(answer, "\x00")) > 0 { // the end may be a reset
		t.Errorf("a stranger was told %q", answer)
	}
	_, err := hubAt(t, address, "another secret").open(place{1, 2}, within(0))
	if expect(t, err, rma.ErrMismatch, 0); !strings.Contains(err.Error(), "RMA_SECRET") {
		t.Errorf("got %v", err)
	}
	for range 300 {
		dial()
	}

	visit(h, place{1, 2}, 0, results)
	if err := errors.Join(<-results, <-results); err != nil {
		t.Error(err)
	}
}

func TestRanksThatDisagreeOnTheSizeBothFail(t *testing.T) {
	h, _ := testHub(t)
	results := make(chan error)
	visit(h, place{0, 2}, 0, results)
	visit(h, place{1, 3}, 0, results)
	for range 2 {
		if err := <-results; !errors.Is(err, rma.ErrMismatch) || !strings.Contains(err.Error(), "rank 1 of 3") || !strings.Contains(err.Error(), "rank 0 of 2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestSecondProcessOfARankIsRefused(t *testing.T) {
	h, _ := testHub(t)
	results := make(chan error)
	for _, rank := range []int{0, 1, 1} {
		visit(h, place{rank, 3}, 0, results)
	}
	expect(t, <-results, rma.ErrMismatch, 1)
	visit(h, place{2, 3}, 0, results)
	if err := errors.Join(<-results, <-results, <-results); err != nil {
		t.Error(err)
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(frame{kindAll, pack([][]byte{{1}, nil, {2, 3}})}.encode())
	f.Add(failureFrame(errLeft(2), 0).encode())
	f.Fuzz(func(t *testing.T, wire []byte) {
		got, err := readFrame(bytes.NewReader(wire), packedLimit(3))
		if err != nil {
			return
		}
		if !bytes.HasPrefix(wire, got.encode()) || got.failure() == nil {
			t.Fatalf("read %v", got)
		}
		if parts, err := unpack(got.body, 3); err == nil && !bytes.Equal(pack(parts), got.body) {
			t.Fatalf("unpacked %v", parts)
		}
	})
}
