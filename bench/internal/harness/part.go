package harness

import (
	"errors"
	"os"
)

const partVariable = "ONESIDED_BENCH_PART"

// ForPart returns j with ranks for which Part returns name.
func (j Job) ForPart(name string) Job {
	j.Env = append([]string{partVariable + "=" + name}, j.Env...)
	return j
}

// Part tells a rank which part of its program to run. It is for programs that must start their own
// ranks, and fails under any other launcher.
func Part() (string, error) {
	if name := os.Getenv(partVariable); name != "" {
		return name, nil
	}
	return "", errors.New("this program starts its own ranks: run it without a launcher")
}
