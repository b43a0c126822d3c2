package window

import (
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/win"
)

// A generic method is compiled in the program's package. There the compiler can inline a function of
// an internal package only if this package has passed its body on, which it does for those that it has
// inlined itself. So this function, which nothing calls, names all that the fast paths use.
//
//nolint:unused // see above
func keepInlinable(v *win.View) bool {
	m := v.Direct(0)
	s := m.Stripes.TryLock(0, 0)
	s.Unlock()
	sys.RunDeferredFence()
	return m.Valid() && m.Watched() && m.Confirm(s) && v.Kernel(0) != nil && v.Kind.Comparable() && v.Window() != nil
}
