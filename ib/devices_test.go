package ib

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/onesided/onesided/internal/bootstrap/locality"
)

// fakeSysfs makes a tree of files; a text that starts with "->" is a link, from the tree's top.
func fakeSysfs(t *testing.T, files map[string]string) locality.Sysfs {
	t.Helper()
	top := t.TempDir()
	for name, text := range files {
		path := filepath.Join(top, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(text, "->"); err == nil && isLink {
			err = os.Symlink(filepath.Join(top, target), path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(text+"\n"), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return locality.Sysfs(top)
}

func TestDevicesFromSysfs(t *testing.T) {
	got, err := devices(fakeSysfs(t, map[string]string{
		"devices/system/cpu/online":        "0-2,5",
		"devices/system/node/node1/cpumap": "0c",

		"class/infiniband/a/device":              "->devices/pci0/a",
		"class/infiniband/a/ports/10/state":      "1: DOWN",
		"class/infiniband/a/ports/10/link_layer": "Ethernet",
		"class/infiniband/a/ports/2/state":       "4: ACTIVE",
		"class/infiniband/a/ports/2/link_layer":  "InfiniBand",
		"devices/pci0/a/local_cpus":              "00000002,00000003",
		"devices/pci0/a/numa_node":               "0",

		"class/infiniband/b/parent":     "eth0",
		"class/net/eth0/device":         "->devices/pci0/b/virtio0",
		"devices/pci0/b/virtio0/vendor": "0x1af4",
		"devices/pci0/b/local_cpus":     "20",
		"devices/pci0/b/numa_node":      "-1",

		"class/infiniband/c/device": "->devices/pci0/c",
		"devices/pci0/c/local_cpus": "00000000",
		"devices/pci0/c/numa_node":  "1",

		"class/infiniband/d/parent": "dummy0",

		"class/infiniband/e/device": "->devices/pci0/e",
		"devices/pci0/e/local_cpus": "not a mask",
	}))
	want := []Device{
		{"a", []Port{{2, PortActive, InfiniBand}, {10, PortDown, Ethernet}}, 0, []int{0, 1, 33}},
		{"b", nil, -1, []int{5}},
		{"c", nil, 1, []int{2, 3}},
		{"d", nil, -1, []int{0, 1, 2, 5}},
		{"e", nil, -1, []int{0, 1, 2, 5}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v\nwant %#v", got, err, want)
	}
}

func TestDevicesOfBareSysfs(t *testing.T) {
	if got, err := devices(fakeSysfs(t, nil)); got != nil || err != nil {
		t.Errorf("with no class folder: %v, %v", got, err)
	}
	got, err := devices(fakeSysfs(t, map[string]string{"class/infiniband/a/parent": "eth0"}))
	if err != nil || len(got) != 1 || len(got[0].Cores) != runtime.NumCPU() {
		t.Errorf("with no list of cores: %#v, %v", got, err)
	}
}
