package bootstrap

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/rma"
)

// A hub is where ranks meet without PMI: rank 0, the root, listens, and the members connect.
type hub struct {
	name   string // for errors
	key    []byte
	tls    bool
	listen func() (net.Listener, error)
	dial   func(deadline time.Time) (net.Conn, error)
}

func (h hub) start(p place, s settings.Settings) (Job, error) {
	claim(viaHub)
	return h.open(p, wayOf(s))
}

func (h hub) open(p place, w way) (Job, error) {
	cfg := auth.Config{Secret: h.key, Purpose: "start-up", Rank: p.rank, Size: p.size, Arch: arch.Local(), TLS: h.tls}
	if p.rank > 0 {
		m, err := dialRoot(h, cfg, w)
		if err != nil {
			return nil, err
		}
		return w.begin(p, m, h.key)
	}
	l, err := h.listen()
	if err != nil {
		return nil, fmt.Errorf("%w: rank 0 cannot listen at %s (is there another rank 0, or another job?): %w", rma.ErrArg, h.name, err)
	}
	members := make([]int, p.size-1)
	for i := range members {
		members[i] = i + 1
	}
	return w.begin(p, newRoot([]net.Listener{l}, cfg, members, MaxPart, w), h.key)
}

// startAtRoot starts a rank whose hub is RMA_ROOT.
func startAtRoot(p place, s settings.Settings) (Job, error) {
	if p.size == 1 {
		return alone(), nil
	}
	address, err := hostPort("RMA_ROOT")
	if err != nil {
		return nil, err
	}
	return startAt(address, "RMA_ROOT="+address, "", p, s)
}

// startAt starts a rank whose hub has an address and a name. Jobs with one RMA_SECRET but different ids stay apart.
func startAt(address, name, id string, p place, s settings.Settings) (Job, error) {
	if !isSet("RMA_SECRET") {
		return nil, settings.Bad("RMA_SECRET", "", "the same random text on all ranks, such as the output of openssl rand -hex 32")
	}
	h, err := tcpHub(address, settings.Text("RMA_SECRET")+id, s.TLS.Or(true))
	if err != nil {
		return nil, err
	}
	h.name = name
	return h.start(p, s)
}

func tcpHub(address, password string, tls bool) (hub, error) {
	const rounds = 10_000 // slows guesses at a poor password, and costs a rank milliseconds
	key, err := pbkdf2.Key(sha256.New, password, []byte("onesided RMA_SECRET"), rounds, secretSize)
	if err != nil {
		return hub{}, fmt.Errorf("%w: RMA_SECRET: %w", rma.ErrArg, err)
	}
	return hub{
		name:   address,
		key:    key,
		tls:    tls,
		listen: func() (net.Listener, error) { return listenTCP(address) },
		dial: func(deadline time.Time) (net.Conn, error) {
			// A fresh attempt finds a host that has come up sooner than the kernel's retries do.
			return (&net.Dialer{Timeout: 10 * time.Second, Deadline: deadline}).Dial("tcp", address)
		},
	}, nil
}

// listenTCP listens on address if it is one of this host's, and else on its port on every
// interface. A name may resolve differently here, or stand for a service in front of this host.
func listenTCP(address string) (net.Listener, error) {
	name, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if _, notIP := netip.ParseAddr(name); notIP == nil || name == "localhost" {
		if l, err := net.Listen("tcp", address); !errors.Is(err, sys.ErrNoAddress) {
			return l, err
		}
	}
	return net.Listen("tcp", ":"+port)
}

// startOnHost starts a rank of an Open MPI job on one host. Its hub is an abstract Unix socket,
// which leaves no file, and both ends check that the other is the same user.
func startOnHost(p place, s settings.Settings) (Job, error) {
	if !isSet("PMIX_NAMESPACE") && !isSet("OMPI_MCA_ess_base_jobid") {
		return nil, fmt.Errorf("%w: Open MPI's mpirun did not name the job in PMIX_NAMESPACE: set %s", rma.ErrUnsupported, rootAdvice)
	}
	key := sha256.Sum256(values("PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR", "PMIX_SERVER_URI2",
		"OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"))
	address := fmt.Sprintf("@onesided-start-%d-%.16x", os.Geteuid(), sha256.Sum256(key[:]))
	return hub{
		name: address,
		key:  key[:],
		listen: func() (net.Listener, error) {
			l, err := net.Listen("unix", address)
			return ownListener{l}, err
		},
		dial: func(deadline time.Time) (net.Conn, error) {
			conn, err := (&net.Dialer{Deadline: deadline}).Dial("unix", address)
			if err != nil {
				return nil, err
			}
			if err := checkUser(conn); err != nil {
				conn.Close()
				return nil, err
			}
			return conn, nil
		},
	}.start(p, s)
}

// An ownListener drops the connections of other users.
type ownListener struct{ net.Listener }

func (l ownListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || checkUser(conn) == nil {
			return conn, err
		}
		conn.Close()
	}
}

// checkUser returns an error unless the other end of a Unix socket is this process's user.
func checkUser(conn net.Conn) error {
	_, err := sys.PeerPID(conn.(*net.UnixConn))
	return err
}
