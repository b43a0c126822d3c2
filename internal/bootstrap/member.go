package bootstrap

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/rma"
)

// lastWord is how long a failure, or the question that leads to one, may take to cross a hub.
const lastWord = 2 * time.Second

// A member is the directory of a rank other than 0 at a hub, or its end of the connection to its parent in a tree.
type member struct {
	noLauncher
	conn net.Conn
	place
	root    int
	timeout time.Duration
	slack   time.Duration // is waited beyond that
}

// dialRoot connects to rank 0, which may not be there yet.
func dialRoot(h hub, cfg auth.Config, w way) (*member, error) {
	timeout, end := w.timeout, deadline(w.timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		conn, err := greet(h.dial, cfg, 0, end, w.counts)
		switch {
		case err == nil:
			return &member{conn: conn, place: place{cfg.Rank, cfg.Size}, timeout: timeout}, nil
		case errors.Is(err, rma.ErrMismatch):
			return nil, blame(0, err)
		case errors.Is(err, auth.ErrSecret), errors.Is(err, auth.ErrWrongRank):
			return nil, blame(0, fmt.Errorf("%w at %s: %w", rma.ErrMismatch, h.name, err))
		case timeout > 0 && time.Until(end) <= pause:
			time.Sleep(time.Until(end))
			return nil, blame(0, fmt.Errorf("%w: it did not answer at %s within %v (RMA_TIMEOUT): %w", rma.ErrTimeout, h.name, timeout, err))
		}
		time.Sleep(pause)
	}
}

// greet makes one attempt to connect and shake hands.
func greet(dial func(time.Time) (net.Conn, error), cfg auth.Config, rank int, end time.Time, c *counts) (net.Conn, error) {
	conn, err := dial(end)
	if err != nil {
		return nil, err
	}
	var proven *auth.Conn
	if err = conn.SetDeadline(end); err == nil {
		proven, err = auth.Client(countedConn{conn, c}, cfg, rank)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return proven, nil
}

func (m *member) Exchange(mine []byte) ([][]byte, error) {
	packed, err := m.swap(mine)
	if err != nil {
		return nil, err
	}
	return unpack(packed, len(m.heard()))
}

// swap gives the root a part, and returns its answer.
func (m *member) swap(mine []byte) ([]byte, error) {
	end := deadline(m.timeout)
	if m.timeout > 0 {
		end = end.Add(m.slack)
	}
	answer, err := m.ask(frame{kindPart, mine}, end)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		if answer, err = m.ask(frame{kind: kindGiveUp}, deadline(lastWord)); err != nil || answer.kind != kindFailure {
			return nil, errMissing(m.root, 1, m.timeout)
		}
	}
	switch {
	case errors.Is(err, net.ErrClosed):
		return nil, errOver
	case errors.Is(err, errGarbled):
		return nil, err
	case err != nil:
		return nil, errLeft(m.root)
	case answer.kind != kindAll:
		return nil, answer.failure()
	}
	return answer.body, nil
}

func (m *member) ask(question frame, end time.Time) (frame, error) {
	if err := m.conn.SetDeadline(end); err != nil {
		return frame{}, err
	}
	// If the root has hung up, what it said first tells more than this write's error.
	_, _ = m.conn.Write(question.encode())
	return readFrame(m.conn, packedLimit(m.size))
}

func (m *member) Started() { m.conn.Close() }

func (m *member) Close(bool) error {
	m.Started()
	return nil
}
