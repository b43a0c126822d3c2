package bootstrap

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/bootstrap/pmix"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/rma"
)

// A pmixStore is the directory of a rank whose launcher serves PMIx.
type pmixStore struct {
	place
	way
	client     pmix.Client
	session    int
	rounds     int
	broken     atomic.Bool // a call has failed, and may still be waiting
	exchanging atomic.Bool
	closed     atomic.Bool
}

// startPMIx starts a rank through PMIx. If the library cannot be loaded, it returns what without makes of the reason.
func startPMIx(s settings.Settings, without func(why error) (Job, error)) (Job, error) {
	client, err := pmix.Load(settings.Text("RMA_PMIX"))
	if err != nil {
		return without(fmt.Errorf("%w: the launcher serves PMIx, but %w", rma.ErrUnsupported, err))
	}
	if err := takePMIx(); err != nil {
		return nil, err
	}
	store := &pmixStore{way: wayOf(s), client: client, session: countSession()}
	store.place, err = bounded(store, s.Timeout, func() (p place, err error) {
		if p.rank, p.size, err = client.Init(); err != nil {
			return p, err
		}
		return p, p.check()
	})
	if err != nil {
		return nil, err
	}
	return store.begin(store.place, store, nil)
}

// countSession returns how many programs have been this rank before, as in a script. A server would give their values
// for the same keys. Each leaves an empty file in the server's folder, which ends with the launcher.
func countSession() (n int) {
	rank := sha256.Sum256(values("PMIX_NAMESPACE", "PMIX_RANK", "PMIX_SERVER_URI2", "PMIX_SERVER_URI4"))
	for ; isSet("PMIX_SERVER_TMPDIR"); n++ {
		f, err := os.OpenFile(filepath.Join(settings.Text("PMIX_SERVER_TMPDIR"), fmt.Sprintf("onesided.%x.%d", rank[:8], n)), os.O_CREATE|os.O_EXCL, 0o600)
		if !errors.Is(err, fs.ErrExist) {
			f.Close() // without the file, only a first program works
			break
		}
	}
	return n
}

// bounded makes calls of the library, and translates their error. Not every server honours a timeout.
func bounded[T any](s *pmixStore, timeout time.Duration, calls func() (T, error)) (none T, _ error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := calls()
		done <- outcome{value, err}
	}()
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case o := <-done:
		status, failed := errors.AsType[*pmix.Status](o.err)
		if !failed {
			return o.value, o.err
		}
		if s.broken.Store(true); !status.Timeout() {
			return none, fmt.Errorf("%w: the PMIx server of PMIX_NAMESPACE, or another rank: %w", rma.ErrRankFailed, status)
		}
	case <-expired:
		s.broken.Store(true)
	}
	return none, errNoAnswer(timeout)
}

func (s *pmixStore) Exchange(mine []byte) ([][]byte, error) {
	s.exchanging.Store(true)
	defer s.exchanging.Store(false)
	s.rounds++
	key, seconds := fmt.Sprint("onesided.", s.session, ".", s.rounds), int(min(math.Ceil(s.timeout.Seconds()), math.MaxInt32))
	return bounded(s, s.timeout, func() ([][]byte, error) {
		s.request(len(mine), 0)
		if err := s.client.Put(key, mine); err != nil {
			return nil, err
		}
		s.request(0, 0)
		if err := s.client.Fence(s.isSmall(), seconds); err != nil {
			return nil, err
		}
		return s.collect(mine, func(rank int) ([]byte, error) {
			part, err := s.client.Get(rank, key, seconds)
			s.request(0, len(part))
			return part, err
		})
	})
}

// Started keeps the session, which Abort and Close need.
func (s *pmixStore) Started() {}

func (s *pmixStore) Abort(code int) {
	if !s.closed.Load() { // a launcher that cannot hear this still sees the rank exit
		_, _ = bounded(s, lastWord, func() (struct{}, error) { return struct{}{}, s.client.Abort(code) })
	}
}

// Close leaves the session of a rank that has failed open, which the launcher takes as a failure.
func (s *pmixStore) Close(orderly bool) (err error) {
	if !s.closed.Swap(true) && orderly && !s.broken.Load() && !s.exchanging.Load() {
		_, err = bounded(s, s.timeout, func() (struct{}, error) { return struct{}{}, s.client.Finalize() })
	}
	return err
}
