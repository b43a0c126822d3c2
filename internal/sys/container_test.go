package sys

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func madeUpRoot(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, text := range files {
		name = filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text+"\n"), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestQuotaIsTheLeastOfAllGroups(t *testing.T) {
	for want, files := range map[float64]map[string]string{
		math.Inf(1): {"proc/self/cgroup": "0::/a", "sys/fs/cgroup/a/cpu.max": "max 100000"},
		1.5:         {"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "150000 100000", "sys/fs/cgroup/a/b/cpu.max": "400000 100000"},
		0.5:         {"proc/self/cgroup": "3:cpu,cpuacct:/docker/x", "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"},
	} {
		if got := quota(madeUpRoot(t, files)); got != want {
			t.Errorf("%v: got %v", files, got)
		}
	}
}

func TestIdentityNeedsNoBootID(t *testing.T) {
	booted := func(id string) Identity {
		return identify(madeUpRoot(t, map[string]string{"proc/sys/kernel/random/boot_id": id}))
	}
	if bare, again := identify(t.TempDir()), identify(t.TempDir()); bare != again || bare == booted("a") || booted("a") == booted("b") {
		t.Error("identities do not follow the kernel")
	}
}
