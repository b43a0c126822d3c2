package bootstrap

import (
	"bytes"
	"sync"
)

// InProcess returns the n ranks of a job whose ranks are goroutines. It has no timeout: an
// Allgather that needs a rank fails once that rank has called Started or Close.
func InProcess(n int) []Job {
	t := &table{size: n, round: newRound(n)}
	secret := randomSecret()
	jobs := make([]Job, n)
	for rank := range jobs {
		jobs[rank] = &job{place: place{rank, n}, medium: seat{table: t, rank: rank}, secret: bytes.Clone(secret)}
	}
	return jobs
}

// A table is where the ranks of one process meet.
type table struct {
	size  int
	mu    sync.Mutex
	round *round // once it has failed, it is the last
}

// A round is one Allgather.
type round struct {
	parts [][]byte
	count int
	err   error
	done  chan struct{}
}

func newRound(size int) *round { return &round{parts: make([][]byte, size), done: make(chan struct{})} }

// A seat is one rank's medium.
type seat struct {
	noLauncher
	*table
	rank int
}

func (s seat) Allgather(mine []byte) ([][]byte, error) {
	s.mu.Lock()
	r := s.round
	if r.err == nil {
		r.parts[s.rank] = bytes.Clone(mine)
		if r.count++; r.count == s.size {
			s.round = newRound(s.size)
			close(r.done)
		}
	}
	s.mu.Unlock()
	<-r.done
	if r.err != nil {
		return nil, r.err
	}
	return unpack(pack(r.parts), s.size) // a copy of this rank's own
}

func (s seat) Started() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.round.err == nil {
		s.round.err = errLeft(s.rank)
		close(s.round.done)
	}
}

func (s seat) Close(bool) error {
	s.Started()
	return nil
}
