package transport

import "time"

const beatsPerTimeout = 8

// ShorterTimeout returns the shorter of two timeouts, where 0 is forever.
func ShorterTimeout(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// Heartbeat shows peers that this rank runs, and calls expired for a peer that has been silent for
// cfg.Timeout. It returns when stop closes. least is the shortest timeout of this rank and its peers.
//
// At each tick it calls beat for every rank, this one included. beat sends a heartbeat if there is
// a connection, and reports whether that peer is watched and gave no sign of life since the last tick.
//
// Silence is counted in ticks, and a ticker drops those that are missed. So the time for which this
// process was itself stopped is held against nobody.
func Heartbeat(cfg *Config, least time.Duration, stop <-chan struct{}, beat func(rank int) (silent bool), expired func(rank int)) {
	if least <= 0 {
		return
	}
	period := max(least/beatsPerTimeout, time.Millisecond)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	silence := make([]time.Duration, len(cfg.Arch))
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		for rank := range silence {
			if !beat(rank) {
				silence[rank] = 0
			} else if silence[rank] += period; cfg.Timeout > 0 && silence[rank] >= cfg.Timeout {
				expired(rank)
			}
		}
	}
}
