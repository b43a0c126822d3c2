//go:build !amd64 || race

package bulk

func copyWide(_, _ *byte, _ int) bool { return false }
