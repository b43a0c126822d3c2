//go:build !cgo || !linux || portable

package pmix

import "errors"

// Load returns an error, as this program cannot load a library.
func Load(string) (Client, error) {
	return nil, errors.New("this program cannot load libpmix: build it for Linux, with CGO_ENABLED=1 and a C compiler")
}
