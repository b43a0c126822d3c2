package sys

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
)

// ProcessState is what the kernel says of another process.
type ProcessState uint8

// The states of a process.
const (
	Unknown ProcessState = iota
	Running
	Stopped // by a signal
	Traced  // by a debugger
)

// StateOf returns the state of a process of this host.
func StateOf(pid int) ProcessState {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	switch {
	case err != nil || !bytes.Contains(status, []byte("\nTracerPid:\t")):
		return Unknown
	case !bytes.Contains(status, []byte("\nTracerPid:\t0\n")):
		return Traced
	case bytes.Contains(status, []byte("\nState:\tT")):
		return Stopped
	}
	return Running
}

// Overloaded reports whether so many goroutines can run that one which is woken waits for long.
func Overloaded() bool {
	const perProcessor = 8
	sample := [...]metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(sample[:])
	return sample[0].Value.Uint64() > uint64(perProcessor*runtime.GOMAXPROCS(0))
}
