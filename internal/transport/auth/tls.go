package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"math/big"
)

// encrypt starts TLS 1.3. Each end's certificate key comes from the secret and both greetings, so
// each knows which key the other must hold, and no authority is needed. The traffic keys come from
// TLS's own exchange: learning the secret later does not open recorded traffic.
func (h *handshake) encrypt(isClient bool) (*tls.Conn, error) {
	client, server := &h.theirs, &h.mine
	if isClient {
		client, server = server, client
	}
	mine := ed25519.NewKeyFromSeed(h.mac("server key", client, server))
	theirs := ed25519.NewKeyFromSeed(h.mac("client key", client, server))
	wrap := tls.Server
	if isClient {
		mine, theirs, wrap = theirs, mine, tls.Client
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, mine.Public(), mine)
	if err != nil {
		return nil, err
	}
	want := theirs.Public().(ed25519.PublicKey)
	conn := wrap(h.conn, &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: mine}},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, // VerifyConnection pins the key instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) != 1 || !want.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrSecret
			}
			return nil
		},
	})
	return conn, conn.Handshake()
}
