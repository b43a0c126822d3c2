package tcp

import (
	"crypto/aes"
	aead "crypto/cipher"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
)

// An encrypted connection begins as TLS 1.3, which proves the two ends and agrees on keys. Its frames
// then travel in records of this file's, under keys that TLS exports (RFC 8446, section 7.5). The
// records of crypto/tls would cost two more copies, and an allocation for every read.
//
// A record is the length of its plaintext, as a little-endian 32-bit word, and then that plaintext
// sealed by AES-128-GCM. The nonce is the record's number, so one that is changed, dropped, repeated or
// moved does not open.
const (
	recordSize     = 32 << 10 // the most plaintext
	recordHead     = 4
	recordOverhead = recordHead + 16

	// recordsPerKey stays well below the limit of RFC 8446, section 5.5. The next key is a hash of the last.
	recordsPerKey = 1 << 20

	// sealedScratchSize bounds one read of ciphertext.
	sealedScratchSize = 4 * (recordSize + recordOverhead)
)

var errRecord = errors.New("a record was changed on its way")

// A stream is a connection during its handshake.
type stream struct {
	net.Conn
	exact bool // frames may follow, and crypto/tls must not read ahead into them
}

// streamOf returns the stream that conn is, or encrypts.
func streamOf(conn net.Conn) *stream {
	if encrypted, ok := conn.(*tls.Conn); ok {
		conn = encrypted.NetConn()
	}
	return conn.(*stream)
}

func (s *stream) Read(b []byte) (int, error) {
	if s.exact {
		b = b[:min(len(b), 1)]
	}
	return s.Conn.Read(b)
}

// cipher encrypts one connection. out is guarded by the send lock, and the rest by the poller's.
type cipher struct {
	out, in direction
	partial []byte // the start of a record
}

type direction struct {
	secret  [sha256.Size]byte
	gcm     aead.AEAD
	records uint64
	nonce   [12]byte
}

// newCipher returns the cipher of the lower or the higher rank's end, or nil if conn is plain.
func newCipher(conn net.Conn, higher bool) (*cipher, error) {
	encrypted, ok := conn.(*tls.Conn)
	if !ok {
		return nil, nil
	}
	state := encrypted.ConnectionState()
	secrets, err := state.ExportKeyingMaterial("EXPERIMENTAL onesided records", nil, 2*sha256.Size)
	if err != nil {
		return nil, err
	}
	c := new(cipher)
	copy(c.out.secret[:], secrets)
	if copy(c.in.secret[:], secrets[sha256.Size:]); higher {
		c.out, c.in = c.in, c.out
	}
	return c, nil
}

// next readies the key and the nonce of the next record.
func (d *direction) next() {
	if d.records%recordsPerKey == 0 {
		key := sha256.Sum256(append([]byte("key"), d.secret[:]...))
		d.secret = sha256.Sum256(append([]byte("next"), d.secret[:]...))
		block, _ := aes.NewCipher(key[:16]) // neither fails for these sizes
		d.gcm, _ = aead.NewGCM(block)
	}
	binary.LittleEndian.PutUint64(d.nonce[:], d.records)
	d.records++
}

// sealedSize bounds the records for n bytes, sealed in two parts.
func sealedSize(n int) int { return n + (n/recordSize+2)*recordOverhead }

// seal appends the records that carry plain to dst.
func (c *cipher) seal(dst, plain []byte) []byte {
	for len(plain) > 0 {
		n := min(len(plain), recordSize)
		c.out.next()
		dst = c.out.gcm.Seal(binary.LittleEndian.AppendUint32(dst, uint32(n)), c.out.nonce[:], plain[:n], nil)
		plain = plain[n:]
	}
	return dst
}

// firstRecord returns the length of the plaintext of the record that begins sealed, or 0 if that is not whole.
func firstRecord(sealed []byte) (int, error) {
	if len(sealed) < recordHead {
		return 0, nil
	}
	switch n := binary.LittleEndian.Uint32(sealed); {
	case n == 0 || n > recordSize:
		return 0, errRecord
	case len(sealed) >= int(n)+recordOverhead:
		return int(n), nil
	}
	return 0, nil
}

// open fills dst from the record that begins sealed.
func (c *cipher) open(dst, sealed []byte) error {
	c.in.next()
	if _, err := c.in.gcm.Open(dst[:0], c.in.nonce[:], sealed[recordHead:len(dst)+recordOverhead], nil); err != nil {
		return errRecord
	}
	return nil
}
