package sys

import (
	"math"
	"path"
	"strconv"
	"strings"
)

// Available returns how many more bytes this process can have before the kernel would kill for
// them: the least of what the machine and its control groups allow.
func Available() int64 { return available("/") }

func available(root string) int64 {
	read := func(name ...string) string { return readText(root, path.Join(name...)) }
	least := int64(math.MaxInt64)
	if kib, ok := numberAfter(read("proc/meminfo"), "MemAvailable:"); ok {
		least = kib << 10
	}
	for line := range strings.Lines(read("proc/self/cgroup")) {
		line = strings.TrimSpace(line)
		if _, group, ok := strings.Cut(line, ":memory:"); ok { // version 1
			stat := read("sys/fs/cgroup/memory", group, "memory.stat")
			if limit, ok := numberAfter(stat, "hierarchical_memory_limit"); ok {
				least = min(least, limit-sum(stat, "total_rss", "total_shmem"))
			}
		}
		for group, more := strings.CutPrefix(line, "0::"); more; group = path.Dir(group) {
			text := strings.TrimSpace(read("sys/fs/cgroup", group, "memory.max"))
			if limit, err := strconv.ParseInt(text, 10, 64); err == nil {
				least = min(least, limit-sum(read("sys/fs/cgroup", group, "memory.stat"), "anon", "shmem"))
			}
			more = len(group) > 1
		}
	}
	return least
}

func numberAfter(text, key string) (int64, bool) {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == key {
			n, err := strconv.ParseInt(fields[1], 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}

func sum(text string, keys ...string) (total int64) {
	for _, key := range keys {
		n, _ := numberAfter(text, key)
		total += n
	}
	return total
}
