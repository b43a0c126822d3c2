package chart

import "github.com/onesided/onesided/bench/internal/result"

// MutexPanels returns empty panels for locks per second and for nanoseconds of waiting, by ranks.
func MutexPanels() (throughput, wait *Panel) {
	ranks := Axis{"ranks", result.Number}
	return &Panel{Title: "Mutex throughput (higher is better)", X: ranks, Y: Axis{"locks/s", result.Count}},
		&Panel{Title: "99th percentile of the wait (lower is better)", X: ranks, Y: Axis{"time", result.Nanoseconds}}
}
