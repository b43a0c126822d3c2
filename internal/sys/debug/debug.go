// Package debug checks internal invariants under the build tag rmadebug.
package debug

import (
	"fmt"
	"runtime"
)

// Assert panics with the caller's file and line, and the rank, unless ok. Without the tag it
// compiles to nothing; guard a condition that is costly or atomic with [Enabled].
func Assert(ok bool, rank int, invariant string) {
	if Enabled && !ok {
		_, file, line, _ := runtime.Caller(1)
		panic(fmt.Sprintf("%s:%d: rank %d: broken invariant: %s", file, line, rank, invariant))
	}
}
