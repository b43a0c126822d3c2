package mutex

import (
	"testing"

	"github.com/onesided/onesided/comm"
)

// BenchmarkUncontended locks and unlocks a mutex of another rank.
func BenchmarkUncontended(b *testing.B) {
	pairs := []struct {
		name string
		run  func(*Mutex, *RWMutex)
	}{
		{"Lock", func(m *Mutex, _ *RWMutex) { must(m.Lock(forever)); must(m.Unlock()) }},
		{"TryLock", func(m *Mutex, _ *RWMutex) { must1(m.TryLock()); must(m.Unlock()) }},
		{"RWLock", func(_ *Mutex, m *RWMutex) { must(m.Lock(forever)); must(m.Unlock()) }},
		{"RLock", func(_ *Mutex, m *RWMutex) { must(m.RLock(forever)); must(m.RUnlock()) }},
	}
	for _, transport := range transports {
		must(comm.Local(2, func(c *comm.Comm) error {
			m, rw := must1(must1(Create(c, 1)).Mutex(0, 0)), must1(must1(CreateRW(c, 1)).Mutex(0, 0))
			if c.Rank() == 0 {
				return nil // it serves the mutexes until rank 1 closes too
			}
			for _, pair := range pairs {
				b.Run(transport+"/"+pair.name, func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						pair.run(m, rw)
					}
				})
			}
			return nil
		}, comm.WithTransport(transport)))
	}
}

// BenchmarkHundredThousand makes 100,000 mutexes on 4 ranks, each of which takes them all once.
func BenchmarkHundredThousand(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(float64(lockAll(100_000))/(1<<20), "MiB")
	}
}
