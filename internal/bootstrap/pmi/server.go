package pmi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
)

const storeName = "rmarun"

// A Server is the launcher's end for all ranks of one job on one machine.
type Server struct {
	size  int
	abort func(rank, code int)

	mu      sync.Mutex
	store   map[string]string
	waiting map[int]io.Writer // the ranks in the barrier
	refusal string            // once no barrier can complete, the words that say why
}

// NewServer returns a server for size ranks. Serve calls abort when a rank asks to end the job.
func NewServer(size int, abort func(rank, code int)) *Server {
	return &Server{
		size:  size,
		abort: abort,
		// MPICH programs read this key to learn that all ranks share a machine.
		store:   map[string]string{"PMI_process_mapping": fmt.Sprintf("(vector,(0,1,%d))", size)},
		waiting: map[int]io.Writer{},
	}
}

// Serve answers one rank, which runs the job's program number app, until its connection ends.
// From then on every barrier fails. The error is nil unless the rank broke the protocol.
//
// A rank may init again after finalize, so a script can run several programs in turn.
func (s *Server) Serve(conn io.ReadWriter, rank, app int) error {
	defer s.leave(rank)
	in := newReader(conn)
	for {
		m, err := receive(in)
		if errors.Is(err, ErrProtocol) {
			return err
		}
		if err != nil {
			return nil
		}
		switch m["cmd"] {
		case "barrier_in":
			s.enter(rank, conn)
		case "barrier_give_up":
			s.giveUp(rank)
		case "abort":
			code, err := m.number("exitcode")
			if err != nil {
				code = 1
			}
			s.abort(rank, code)
		default:
			answer, err := s.answer(m, app)
			if err != nil {
				return err
			}
			send(conn, answer)
		}
	}
}

// send ignores failure: the connection's reader finds out that it has ended.
func send(w io.Writer, line string) { _, _ = io.WriteString(w, line+"\n") }

// answer handles the commands that are answered at once.
func (s *Server) answer(m message, app int) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m["cmd"] {
	case "init":
		if m["pmi_version"] != "1" {
			return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1", nil
		}
		return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0 give_up=1", nil
	case "get_maxes":
		return fmt.Sprintf("cmd=maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d", maxName, maxKey, maxValue), nil
	case "get_appnum":
		return fmt.Sprintf("cmd=appnum rc=0 appnum=%d", app), nil
	case "get_universe_size":
		return fmt.Sprintf("cmd=universe_size rc=0 size=%d", s.size), nil
	case "get_my_kvsname":
		return "cmd=my_kvsname rc=0 kvsname=" + storeName, nil
	case "put":
		if m["key"] == "" || len(m["key"]) > maxKey || len(m["value"]) > maxValue {
			return "cmd=put_result rc=-1 msg=bad_key_or_value_length", nil
		}
		s.store[m["key"]] = m["value"]
		return "cmd=put_result rc=0 msg=success", nil
	case "get":
		if value, ok := s.store[m["key"]]; ok {
			return "cmd=get_result rc=0 msg=success value=" + value, nil
		}
		return "cmd=get_result rc=-1 msg=key_not_found value=unknown", nil
	case "finalize":
		return "cmd=finalize_ack rc=0", nil
	}
	return "", fmt.Errorf("%w: unknown command %.40q", ErrProtocol, m["cmd"])
}

func (s *Server) enter(rank int, conn io.Writer) {
	s.mu.Lock()
	s.waiting[rank] = conn
	s.unlockAndRelease()
}

func (s *Server) leave(rank int) {
	s.mu.Lock()
	s.refusal = cmp.Or(s.refusal, fmt.Sprintf("gone=%d", rank))
	s.unlockAndRelease()
}

// giveUp fails the barrier for all ranks, so that they blame the same one, and not the first to
// lose patience. If the barrier has just completed, its answer is already on the way.
func (s *Server) giveUp(rank int) {
	s.mu.Lock()
	if s.waiting[rank] != nil {
		first := 0
		for s.waiting[first] != nil {
			first++
		}
		s.refusal = fmt.Sprintf("missing=%d count=%d", first, s.size-len(s.waiting))
	}
	s.unlockAndRelease()
}

// unlockAndRelease answers the ranks in the barrier if it is complete, or never can be.
func (s *Server) unlockAndRelease() {
	answer := "cmd=barrier_out rc=0"
	if s.refusal != "" {
		answer = "cmd=barrier_out rc=1 " + s.refusal
	}
	var released map[int]io.Writer
	if s.refusal != "" || len(s.waiting) == s.size {
		released, s.waiting = s.waiting, map[int]io.Writer{}
	}
	s.mu.Unlock()
	for _, conn := range released {
		send(conn, answer)
	}
}
