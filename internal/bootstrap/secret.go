package bootstrap

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"slices"

	"github.com/onesided/onesided/rma"
)

const secretSize = 32

func randomSecret() []byte {
	secret := make([]byte, secretSize)
	rand.Read(secret)
	return secret
}

// agree gives all ranks one fresh secret that cannot be worked out from what they exchange, which
// may cross a network in the clear or end up in a launcher's debug log.
//
// It is Burmester and Desmedt's conference key, on a chain. Each rank makes a link key with either
// neighbour by X25519 and publishes the XOR of the two. Whoever holds one link key can then walk
// the chain to the first, from which the secret is derived.
func agree(p place, allgather func([]byte) ([][]byte, error), salt []byte) ([]byte, error) {
	if p.size == 1 {
		return randomSecret(), nil
	}
	private, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", rma.ErrUnsupported, err)
	}
	publics, err := allgather(private.PublicKey().Bytes())
	if err != nil {
		return nil, err
	}
	var links [][]byte // with the rank before, if any; then with the rank after, if any
	for _, peer := range []int{p.rank - 1, p.rank + 1} {
		if peer >= 0 && peer < p.size {
			link, err := linkKey(private, publics[peer])
			if err != nil {
				return nil, blame(peer, fmt.Errorf("%w: its public key: %w", rma.ErrMismatch, err))
			}
			links = append(links, link)
		}
	}
	step := make([]byte, secretSize) // stays zero at the ends of the chain
	subtle.XORBytes(step, links[0], links[len(links)-1])
	steps, err := allgather(step)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(steps, func(step []byte) bool { return len(step) != secretSize }) {
		return nil, errGarbled
	}
	first := links[0]
	for rank := p.rank - 1; rank > 0; rank-- {
		subtle.XORBytes(first, first, steps[rank])
	}
	return hkdf.Key(sha256.New, first, salt, "onesided job secret", secretSize)
}

func linkKey(private *ecdh.PrivateKey, peer []byte) ([]byte, error) {
	public, err := ecdh.X25519().NewPublicKey(peer)
	if err != nil {
		return nil, err
	}
	shared, err := private.ECDH(public)
	if err != nil {
		return nil, err
	}
	return hkdf.Key(sha256.New, shared, nil, "onesided link key", secretSize)
}
