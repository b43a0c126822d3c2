//go:build race

package debug

// Race reports whether the race detector is on.
const Race = true
