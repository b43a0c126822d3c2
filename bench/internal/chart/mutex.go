package chart

import "github.com/onesided/onesided/bench/internal/result"

// MutexPanels returns empty panels for locks per second and for nanoseconds of waiting, by ranks.
func MutexPanels() (throughput, wait *Panel) {
	ranks := Axis{"ranks", result.Number}
	return &Panel{Title: "Mutex throughput (higher is better)", X: ranks, Y: Axis{"locks per second", result.Count}},
		&Panel{Title: "Wait for the mutex (lower is better)", X: ranks, Y: Axis{"99th percentile", result.Nanoseconds}}
}
