package ib

import (
	"errors"
	"fmt"
	"math"
	"os"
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
	var errs []error
	read := func(name string, value int, accepts string, parse func(string) (int, bool)) int {
		text := strings.TrimSpace(os.Getenv(name))
		if text == "" {
			return value
		}
		value, ok := parse(text)
		if !ok {
			errs = append(errs, settings.Bad(name, text, accepts))
		}
		return value
	}
	number := func(name string, value, least, most int) int {
		return read(name, value, fmt.Sprintf("a number from %d to %d", least, most), func(text string) (int, bool) {
			n, err := strconv.Atoi(text)
			return n, err == nil && n >= least && n <= most
		})
	}
	size := func(name string, value, least int) int {
		return read(name, value, fmt.Sprintf("a size of at least %d bytes, such as 64K or 2M", least), func(text string) (int, bool) {
			n, ok := parseSize(text)
			return n, ok && n >= least
		})
	}
	o := options{
		device:   strings.TrimSpace(os.Getenv("RMA_IB_DEVICE")),
		port:     number("RMA_IB_PORT", unset, 1, 254),
		gidIndex: number("RMA_IB_GID_INDEX", unset, 0, 255),
		mtu: read("RMA_IB_MTU", 4096, "256, 512, 1024, 2048 or 4096", func(text string) (int, bool) {
			n, ok := parseSize(text)
			return n, ok && n >= 256 && n <= 4096 && n&(n-1) == 0
		}),
		pairs:        number("RMA_IB_QPS", 1, 1, maxPairs),
		inline:       number("RMA_IB_INLINE", 128, 0, 1024),
		serviceLevel: number("RMA_IB_SL", 0, 0, 15),
		trafficClass: number("RMA_IB_TRAFFIC_CLASS", 0, 0, 255),
		pkeyIndex:    number("RMA_IB_PKEY_INDEX", 0, 0, math.MaxUint16),
		ackTimeout:   number("RMA_IB_ACK_TIMEOUT", 18, 1, 31),
		zeroCopy:     size("RMA_IB_ZERO_COPY", 16<<10, 1<<10),
		cache:        size("RMA_IB_CACHE", unset, 0),
		chunk:        size("RMA_IB_CHUNK", 1<<30, 64<<10),
	}
	return o, errors.Join(errs...)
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
