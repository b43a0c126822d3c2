package window

import (
	"time"

	"github.com/onesided/onesided/internal/transport"
)

// asker is a link as a report of waits sees it.
type asker link

// Detail asks the peer who has its lock.
func (l *asker) Detail(uint64) string {
	answer := make(chan string, 1)
	l.holder.Store(&answer)
	l.c.g.Post(l.rank, transport.Header{Kind: kindWho}, nil, 0)
	select {
	case state := <-answer:
		return "the lock is " + state
	case <-time.After(time.Second):
		return "it does not answer"
	}
}

func (l *link) onHolder(state []byte) {
	if answer := l.holder.Swap(nil); answer != nil {
		*answer <- string(state)
	}
}

func (s *server) tellHolder(to int) {
	s.desk.Lock()
	defer s.desk.Unlock()
	if !s.closed {
		s.c.g.Post(to, transport.Header{Kind: kindHolder}, []byte(s.c.head.cell.String()), 0)
	}
}
