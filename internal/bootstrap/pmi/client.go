package pmi

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// lastWord is how long a client that is giving up still waits for the launcher.
const lastWord = 2 * time.Second

// A Client is a rank's end of the connection. Only Abort and Close may run beside another call.
type Client struct {
	conn       net.Conn
	in         *bufio.Reader
	store      string // the name of the job's key-value store
	valueLimit int
	canGiveUp  bool
}

// GoneError is the error of a barrier that a rank left the job without entering.
type GoneError struct{ Rank int }

func (e *GoneError) Error() string { return fmt.Sprintf("rank %d has left the job", e.Rank) }

// MissingError is the error of a barrier that ran out of time, if the launcher can tell why.
type MissingError struct {
	Rank  int // the lowest rank that has not entered
	Count int // how many have not
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%d ranks are not in the barrier, first rank %d", e.Count, e.Rank)
}

// NewClient returns a client that owns conn. Deadlines set on conn bound its calls.
func NewClient(conn net.Conn) *Client { return &Client{conn: conn, in: newReader(conn)} }

// Identify asks for this process's rank and the job's size. It comes before Init on a connection
// made to PMI_PORT; id is PMI_ID.
func (c *Client) Identify(id int) (rank, size int, err error) {
	if _, err := c.call("initack", "cmd=initack pmiid=%d", id); err != nil {
		return 0, 0, err
	}
	var debug int
	for _, field := range []struct {
		key   string
		value *int
	}{{"size", &size}, {"rank", &rank}, {"debug", &debug}} {
		m, err := c.expect("set")
		if err != nil {
			return 0, 0, err
		}
		if *field.value, err = m.number(field.key); err != nil {
			return 0, 0, err
		}
	}
	return rank, size, nil
}

// Init opens the session and learns the launcher's limits.
func (c *Client) Init() error {
	m, err := c.call("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1")
	if err != nil {
		return err
	}
	c.canGiveUp = m["give_up"] == "1"
	if m, err = c.call("maxes", "cmd=get_maxes"); err != nil {
		return err
	}
	limit, err := m.number("vallen_max")
	if err != nil {
		return err
	}
	if m, err = c.call("my_kvsname", "cmd=get_my_kvsname"); err != nil {
		return err
	}
	c.store = m["kvsname"]
	room := maxRequest - len("cmd=put kvsname= key= value=\n") - len(c.store) - maxKey
	c.valueLimit = min(max(limit, 1)-1, room)
	if c.store == "" || c.valueLimit < 32 {
		return fmt.Errorf("%w: no room in store %.40q with vallen_max=%d", ErrProtocol, c.store, limit)
	}
	return nil
}

// Foreign reports whether the launcher is any other than this package's [Server].
func (c *Client) Foreign() bool { return !c.canGiveUp }

// ValueLimit returns the length of the longest value that Put can store: at least 32.
func (c *Client) ValueLimit() int { return c.valueLimit }

// Put stores a value under a new key. Neither may hold a space or "=".
func (c *Client) Put(key, value string) error {
	_, err := c.call("put_result", "cmd=put kvsname=%s key=%s value=%s", c.store, key, value)
	return err
}

// Get returns a value that was put before the last barrier.
func (c *Client) Get(key string) (string, error) {
	m, err := c.call("get_result", "cmd=get kvsname=%s key=%s", c.store, key)
	return m["value"], err
}

// Barrier waits until every rank has entered it. Where the launcher names the rank to blame, the
// error is a [*GoneError] or a [*MissingError].
func (c *Client) Barrier() error {
	m, err := c.call("barrier_out", "cmd=barrier_in")
	if c.canGiveUp && errors.Is(err, os.ErrDeadlineExceeded) && c.conn.SetDeadline(time.Now().Add(lastWord)) == nil {
		m, err = c.call("barrier_out", "cmd=barrier_give_up")
	}
	if rank, bad := m.number("gone"); bad == nil {
		return &GoneError{rank}
	}
	if rank, bad := m.number("missing"); bad == nil {
		count, _ := m.number("count")
		return &MissingError{rank, count}
	}
	return err
}

// Finalize tells the launcher that this rank ends in good order.
func (c *Client) Finalize() error {
	_, err := c.call("finalize_ack", "cmd=finalize")
	return err
}

// Abort asks the launcher to end the job with the given status. No answer comes.
func (c *Client) Abort(code int) error {
	if err := c.conn.SetWriteDeadline(time.Now().Add(lastWord)); err != nil {
		return err
	}
	_, err := fmt.Fprintf(c.conn, "cmd=abort exitcode=%d\n", code)
	return err
}

// Close closes the connection.
func (c *Client) Close() error { return c.conn.Close() }

// call sends a request in one write, as Slurm needs, and reads its answer.
func (c *Client) call(answer, format string, args ...any) (message, error) {
	if _, err := io.WriteString(c.conn, fmt.Sprintf(format, args...)+"\n"); err != nil {
		return nil, err
	}
	return c.expect(answer)
}

// expect reads an answer. If that is a refusal, it comes back beside the error.
func (c *Client) expect(answer string) (message, error) {
	m, err := receive(c.in)
	switch {
	case err != nil:
		return nil, err
	case m["cmd"] != answer:
		return nil, fmt.Errorf("%w: got %.40q, want %s", ErrProtocol, m["cmd"], answer)
	case m.refused():
		return m, fmt.Errorf("%w: %s has rc=%.10s %.80s", ErrProtocol, answer, m["rc"], m["msg"])
	}
	return m, nil
}
