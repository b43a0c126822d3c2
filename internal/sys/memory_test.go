package sys

import (
	"os"
	"testing"
	"testing/fstest"
)

func TestAvailableIsTheTightestLimit(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"machine": {map[string]string{"proc/self/cgroup": "0::/\n"}, 8 << 20},
		"v2 parent": {map[string]string{
			"proc/self/cgroup":                  "0::/job/step\n",
			"sys/fs/cgroup/job/step/memory.max": "max\n",
			"sys/fs/cgroup/job/memory.max":      "5000\n",
			"sys/fs/cgroup/job/memory.stat":     "anon 1000\nfile 3000\nshmem 500\n",
		}, 3500},
		"v1": {map[string]string{
			"proc/self/cgroup":                     "4:cpu:/x\n3:memory:/job\n",
			"sys/fs/cgroup/memory/job/memory.stat": "hierarchical_memory_limit 9000\ntotal_rss 2000\n",
		}, 7000},
	} {
		tree := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 99999 kB\nMemAvailable:    8192 kB\n")}}
		for file, text := range c.files {
			tree[file] = &fstest.MapFile{Data: []byte(text)}
		}
		root := t.TempDir()
		if err := os.CopyFS(root, tree); err != nil {
			t.Fatal(err)
		}
		if got := available(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
