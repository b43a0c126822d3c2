package sys

import (
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"
)

// Quota returns how many cores' worth of time this process's control groups allow, or infinity.
func Quota() float64 { return quota("/") }

func quota(root string) float64 {
	least := math.Inf(1)
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "cpu") {
			continue
		}
		for group, more := fields[2], true; more; group = path.Dir(group) {
			text := readText(root, "sys/fs/cgroup", group, "cpu.max")
			if fields[1] != "" { // version 1
				text = readText(root, "sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us") + readText(root, "sys/fs/cgroup/cpu", group, "cpu.cfs_period_us")
			}
			var time, period float64
			if _, err := fmt.Sscan(text, &time, &period); err == nil && time > 0 && period > 0 {
				least = min(least, time/period)
			}
			more = len(group) > 1
		}
	}
	return least
}

// readText returns a file's text. A missing file sets no limit, and is empty.
func readText(name ...string) string {
	text, _ := os.ReadFile(path.Join(name...))
	return string(text)
}
