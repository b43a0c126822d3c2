// Package auth lets the two ends of a connection prove to each other that they know the job's secret.
//
// The handshake is three messages of fixed size, each with an HMAC-SHA-256 under a key that comes
// from the secret and the connection's purpose:
//
//	client: its greeting, MAC("hello", its greeting)
//	server: its greeting, MAC("challenge", both greetings)
//	client: MAC("response", both greetings)
//
// A greeting holds a fresh nonce, the protocol version, the architecture word, both ranks, the size
// of the world and the choice of TLS. No field is read before the other end's MAC over both nonces
// is checked, so a recorded or reflected message proves nothing. The first MAC only lets a server
// drop strangers at once, without showing them anything that depends on the secret.
//
// Without TLS, what follows the handshake is neither private nor protected from somebody who can
// alter traffic. With or without it, somebody who records a handshake can test guesses at the
// secret, which must therefore be long and random.
package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/onesided/onesided/arch"
)

// Version is the version of everything that ranks say to each other.
const Version = 4

// Causes of a failed handshake, beside the connection's own errors. Two ranks of one job that
// disagree about the version, the architecture, the size or TLS both get rma.ErrMismatch.
var (
	ErrSecret    = errors.New("the other end is not of this job, or its RMA_SECRET differs")
	ErrWrongRank = errors.New("the connection reached the wrong rank")
)

// Config describes one end of a connection.
type Config struct {
	Secret     []byte
	Purpose    string // what the connection is for; a proof for one purpose is void for another
	Rank, Size int
	Arch       arch.Descriptor
	PeerArch   []arch.Descriptor // if not nil, the word that each of the Size ranks must show
	TLS        bool
}

// Conn is a connection whose other end knows the secret.
type Conn struct {
	net.Conn                 // the connection that was given, or a *tls.Conn on top of it
	Rank     int             // the other end's: below Config.Size, and possibly equal to Config.Rank
	Arch     arch.Descriptor // the other end's
}

// Client runs the dialing end's handshake with the rank peer. The caller sets any deadline, and
// closes conn on an error. A crowded server may hang up on a slow client, so an error that is not
// [ErrSecret], [ErrWrongRank] or rma.ErrMismatch is worth another try.
func Client(conn net.Conn, cfg Config, peer int) (*Conn, error) {
	h := newHandshake(conn, &cfg, peer)
	return h.client(peer)
}

const (
	macSize     = sha256.Size
	messageSize = greetingSize + macSize
)

// handshake is one end's state. It does not change once both greetings are known.
type handshake struct {
	conn         net.Conn
	cfg          *Config
	key          []byte
	mine, theirs greeting
}

func newHandshake(conn net.Conn, cfg *Config, server int) *handshake {
	m := hmac.New(sha256.New, cfg.Secret)
	m.Write([]byte("onesided " + cfg.Purpose))
	return &handshake{conn: conn, cfg: cfg, key: m.Sum(nil), mine: newGreeting(cfg, server)}
}

// mac signs greetings, the client's first, for the step that label names.
func (h *handshake) mac(label string, greetings ...*greeting) []byte {
	m := hmac.New(sha256.New, h.key)
	m.Write([]byte(label + "\x00"))
	for _, g := range greetings {
		m.Write(g[:])
	}
	return m.Sum(nil)
}

func (h *handshake) write(message []byte) error {
	if _, err := h.conn.Write(message); err != nil {
		return fmt.Errorf("handshake: %w", err)
	}
	return nil
}

func (h *handshake) read(n int) ([]byte, error) {
	message := make([]byte, n)
	if _, err := io.ReadFull(h.conn, message); err != nil {
		return nil, fmt.Errorf("handshake: %w", err)
	}
	return message, nil
}

// readGreeting stores the other end's greeting and returns the MAC that came with it.
func (h *handshake) readGreeting() ([]byte, error) {
	message, err := h.read(messageSize)
	if err != nil {
		return nil, err
	}
	h.theirs = greeting(message)
	return message[greetingSize:], nil
}

func (h *handshake) client(peer int) (*Conn, error) {
	if err := h.write(append(h.mine[:], h.mac("hello", &h.mine)...)); err != nil {
		return nil, err
	}
	proof, err := h.readGreeting()
	if err != nil {
		return nil, err
	}
	if !hmac.Equal(proof, h.mac("challenge", &h.mine, &h.theirs)) {
		return nil, ErrSecret
	}
	// The response goes out even if the greetings disagree, so that the server can say so too.
	if err := h.write(h.mac("response", &h.mine, &h.theirs)); err != nil {
		return nil, err
	}
	return h.finish(peer, true)
}

func (h *handshake) readHello() error {
	proof, err := h.readGreeting()
	if err != nil {
		return err
	}
	if !hmac.Equal(proof, h.mac("hello", &h.theirs)) {
		// Zeros fail the client's check, which tells it why it is dropped.
		return errors.Join(ErrSecret, h.write(make([]byte, messageSize)))
	}
	return nil
}

func (h *handshake) challenge() (*Conn, error) {
	if err := h.write(append(h.mine[:], h.mac("challenge", &h.theirs, &h.mine)...)); err != nil {
		return nil, err
	}
	proof, err := h.read(macSize)
	if err != nil {
		return nil, err
	}
	if !hmac.Equal(proof, h.mac("response", &h.theirs, &h.mine)) {
		return nil, ErrSecret
	}
	return h.finish(h.cfg.Rank, false)
}

// finish compares the proven greetings, and starts TLS if both ask for it.
func (h *handshake) finish(server int, isClient bool) (*Conn, error) {
	mine, theirs := h.mine.parse(), h.theirs.parse()
	if err := agree(mine, theirs, h.cfg.PeerArch); err != nil {
		return nil, err
	}
	if theirs.server != mine.server {
		wanted, reached := theirs.server, uint32(server)
		if isClient {
			wanted, reached = reached, wanted
		}
		return nil, fmt.Errorf("%w: rank %d, not %d", ErrWrongRank, reached, wanted)
	}
	conn := h.conn
	if h.cfg.TLS {
		var err error
		if conn, err = h.encrypt(isClient); err != nil {
			return nil, fmt.Errorf("TLS handshake with rank %d: %w", theirs.rank, err)
		}
	}
	return &Conn{Conn: conn, Rank: int(theirs.rank), Arch: theirs.arch}, nil
}
