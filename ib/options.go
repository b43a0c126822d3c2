package ib

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/onesided/onesided/internal/settings"
)

const (
	unset    = -1
	maxPairs = 8
)

// options holds the RMA_IB_* variables.
type options struct {
	device                                            string
	port, gidIndex, mtu                               int
	pairs, inline                                     int
	serviceLevel, trafficClass, pkeyIndex, ackTimeout int
	zeroCopy, cache, chunk                            int
}

// readOptions returns an error that names every bad variable.
func readOptions() (options, error) {
	size := func(dst *int, name string, least int) error {
		accepts := fmt.Sprintf("a size of at least %d bytes, such as 64K or 2M", least)
		return settings.Variable(dst, name, accepts, func(text string) (int, bool) {
			n, ok := parseSize(text)
			return n, ok && n >= least
		})
	}
	o := options{
		device: settings.Text("RMA_IB_DEVICE"), port: unset, gidIndex: unset, mtu: 4096, pairs: 1, inline: 128,
		pkeyIndex: unset, ackTimeout: unset, zeroCopy: 16 << 10, cache: unset, chunk: 1 << 30,
	}
	err := errors.Join(
		settings.Number(&o.port, "RMA_IB_PORT", 1, 254),
		settings.Number(&o.gidIndex, "RMA_IB_GID_INDEX", 0, 255),
		settings.Variable(&o.mtu, "RMA_IB_MTU", "256, 512, 1024, 2048 or 4096", func(text string) (int, bool) {
			n, ok := parseSize(text)
			return n, ok && n >= 256 && n <= 4096 && n&(n-1) == 0
		}),
		settings.Number(&o.pairs, "RMA_IB_QPS", 1, maxPairs),
		settings.Number(&o.inline, "RMA_IB_INLINE", 0, 1024),
		settings.Number(&o.serviceLevel, "RMA_IB_SL", 0, 15),
		settings.Number(&o.trafficClass, "RMA_IB_TRAFFIC_CLASS", 0, 255),
		settings.Number(&o.pkeyIndex, "RMA_IB_PKEY_INDEX", 0, math.MaxUint16),
		settings.Number(&o.ackTimeout, "RMA_IB_ACK_TIMEOUT", 1, 31),
		size(&o.zeroCopy, "RMA_IB_ZERO_COPY", 1<<10),
		size(&o.cache, "RMA_IB_CACHE", 0),
		size(&o.chunk, "RMA_IB_CHUNK", 64<<10),
	)
	return o, err
}

// parseSize reads a number of bytes, with K, M or G for a power of 1024.
func parseSize(text string) (int, bool) {
	text = strings.ToUpper(text)
	digits := strings.TrimRight(text, "KMGIB")
	shift, known := map[string]int{
		"": 0, "B": 0, "K": 10, "KB": 10, "KIB": 10, "M": 20, "MB": 20, "MIB": 20, "G": 30, "GB": 30, "GIB": 30,
	}[text[len(digits):]]
	n, err := strconv.Atoi(strings.TrimSpace(digits))
	return n << shift, known && err == nil && n >= 0 && n <= math.MaxInt>>shift
}
