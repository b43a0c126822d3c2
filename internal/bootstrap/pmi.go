package bootstrap

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/bootstrap/pmi"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// A pmiStore is the directory of a rank whose launcher serves PMI-1.
type pmiStore struct {
	place
	conn   net.Conn
	client *pmi.Client
	way
	closed atomic.Bool

	mu     sync.Mutex // held during an exchange
	rounds int
	broken bool // an exchange failed, so an answer may be outstanding
}

// inheritedSocket returns PMI_FD if it is a socket that this process was started with.
func inheritedSocket() (fd int, err error) {
	if fd, err = number("PMI_FD", 0, math.MaxInt32); err != nil {
		return 0, err
	}
	if !sys.IsInheritedSocket(fd) {
		return 0, settings.Bad("PMI_FD", settings.Text("PMI_FD"),
			"a socket inherited from the launcher; a wrapper must leave it open, and a process that is not a rank must unset PMI_FD")
	}
	return fd, nil
}

// startPMIFD starts a rank that inherited its connection to the launcher.
func startPMIFD(s settings.Settings) (Job, error) {
	p, err := readPlace("PMI_RANK", "PMI_SIZE")
	if err != nil {
		return nil, err
	}
	fd, err := takePMIFD()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "PMI_FD")
	conn, err := net.FileConn(file) // a duplicate, which no child inherits
	file.Close()
	if err != nil {
		return nil, fmt.Errorf("%w: PMI_FD=%d: %w", rma.ErrArg, fd, err)
	}
	return newPMIStore(conn, wayOf(s)).open(func() (place, error) { return p, nil })
}

// startPMIPort starts a rank that must connect to its launcher.
func startPMIPort(s settings.Settings) (Job, error) {
	id, err := number("PMI_ID", 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	address, err := hostPort("PMI_PORT")
	if err != nil {
		return nil, err
	}
	conn, err := net.DialTimeout("tcp", address, s.Timeout)
	if err != nil {
		return nil, fmt.Errorf("%w: cannot reach the launcher at PMI_PORT: %w", rma.ErrClosed, err)
	}
	claim(viaPMI)
	store := newPMIStore(conn, wayOf(s))
	return store.open(func() (p place, err error) {
		p.rank, p.size, err = store.client.Identify(id)
		return p, err
	})
}

func newPMIStore(conn net.Conn, w way) *pmiStore {
	return &pmiStore{conn: conn, client: pmi.NewClient(countedConn{conn, w.counts}), way: w}
}

// open learns the rank's place from identify, and begins the session.
func (s *pmiStore) open(identify func() (place, error)) (Job, error) {
	err := s.bounded(func() (err error) {
		if s.place, err = identify(); err != nil {
			return err
		}
		return s.client.Init()
	})
	if err == nil {
		err = s.check()
	}
	if err != nil {
		s.client.Close()
		return nil, err
	}
	return s.begin(s.place, s, nil)
}

// bounded runs calls to the launcher under the timeout, and translates their error.
func (s *pmiStore) bounded(calls func() error) error {
	err := s.conn.SetDeadline(deadline(s.timeout))
	if err == nil {
		err = calls()
	}
	if err == nil {
		return nil
	}
	s.broken = true
	if gone, ok := errors.AsType[*pmi.GoneError](err); ok {
		return errLeft(gone.Rank)
	}
	if missing, ok := errors.AsType[*pmi.MissingError](err); ok {
		return errMissing(missing.Rank, missing.Count, s.timeout)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errNoAnswer(s.timeout)
	case errors.Is(err, errGarbled):
		return err
	case errors.Is(err, pmi.ErrProtocol):
		return fmt.Errorf("%w: the launcher: %w", rma.ErrUnsupported, err)
	}
	return fmt.Errorf("%w: the connection to the launcher: %w", rma.ErrClosed, err)
}

func (s *pmiStore) Exchange(mine []byte) (parts [][]byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rounds++
	err = s.bounded(func() error {
		if err := s.put(mine); err != nil {
			return err
		}
		if err := s.client.Barrier(); err != nil {
			return err
		}
		parts, err = s.collect(mine, s.get)
		return err
	})
	return parts, err
}

// Data is stored in base64, in as many values as it needs, with endMark after its last byte.
const endMark = "."

func (s *pmiStore) key(rank, piece int) string {
	return fmt.Sprintf("rma-%d-%d-%d", s.rounds, rank, piece)
}

// put stores this rank's data of this round.
func (s *pmiStore) put(data []byte) error {
	text := base64.RawURLEncoding.EncodeToString(data) + endMark
	for piece := 0; text != ""; piece++ {
		n := min(len(text), s.client.ValueLimit())
		if err := s.client.Put(s.key(s.rank, piece), text[:n]); err != nil {
			return err
		}
		text = text[n:]
	}
	return nil
}

// get returns a rank's data of this round.
func (s *pmiStore) get(rank int) ([]byte, error) {
	var text []byte
	for piece, last := 0, false; !last; piece++ {
		value, err := s.client.Get(s.key(rank, piece))
		if err != nil {
			return nil, err
		}
		value, last = strings.CutSuffix(value, endMark)
		if text = append(text, value...); base64.RawURLEncoding.DecodedLen(len(text)) > MaxPart {
			return nil, errGarbled
		}
	}
	data, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil {
		return nil, errGarbled
	}
	return data, nil
}

// Started keeps the connection, which Abort and Close need.
func (s *pmiStore) Started() {}

func (s *pmiStore) Abort(code int) {
	_ = s.client.Abort(code) // a launcher that cannot hear this still sees the rank exit
}

func (s *pmiStore) Close(orderly bool) error {
	if s.closed.Swap(true) {
		return nil
	}
	defer s.client.Close()
	if orderly && s.mu.TryLock() {
		defer s.mu.Unlock()
		if !s.broken {
			return s.bounded(s.client.Finalize)
		}
	}
	if s.client.Foreign() {
		// Hydra kills all ranks as soon as one hangs up without a goodbye, which would be before this one has printed its error.
		sys.KeepOpen(s.conn)
	}
	return nil
}
