//go:build !ib

package ib

import (
	"fmt"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Built reports whether this program has the verbs transport: whether it was built with the tag ib.
const Built = false

var errUnbuilt = fmt.Errorf("%w: the verbs transport needs the build tag ib (go build -tags ib)", rma.ErrUnsupported)

// Open returns [rma.ErrUnsupported], since this program was built without the tag ib.
func Open(transport.Config, transport.Opener) (transport.Transport, error) { return nil, errUnbuilt }

func probe(Path) (Limits, error) { return Limits{}, errUnbuilt }
