//go:build rmadebug

package debug

// Enabled reports whether invariants are checked.
const Enabled = true
