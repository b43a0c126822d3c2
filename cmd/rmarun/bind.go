package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/onesided/onesided/ib"
	"github.com/onesided/onesided/internal/bootstrap/launch"
	"github.com/onesided/onesided/internal/bootstrap/locality"
)

// A binding is a value of -bind.
type binding string

const (
	bindNone binding = "none"
	bindCore binding = "core"
	bindNIC  binding = "nic"
)

func (b *binding) String() string { return string(*b) }

func (b *binding) Set(text string) error {
	if *b = binding(strings.ToLower(strings.TrimSpace(text))); *b != bindNone && *b != bindCore && *b != bindNIC {
		return errors.New("want core, nic or none")
	}
	return nil
}

// cpus returns the sets of CPUs that ranks take in turn.
func (b *binding) cpus() ([]launch.CPUs, error) {
	switch *b {
	case bindCore:
		return launch.Cores()
	case bindNIC:
		devices, err := ib.Devices()
		if err != nil {
			return nil, err
		}
		sets := nearVerbs(devices)
		if len(sets) == 0 {
			sets = nearInterfaces("/sys")
		}
		if len(sets) > 0 {
			return launch.Within(sets)
		}
	}
	return nil, nil
}

// nearVerbs returns the CPUs near each device that has an active port.
func nearVerbs(devices []ib.Device) (sets []launch.CPUs) {
	for _, d := range devices {
		if slices.ContainsFunc(d.Ports, func(p ib.Port) bool { return p.State == ib.PortActive }) {
			sets = append(sets, d.Cores)
		}
	}
	return sets
}

// nearInterfaces returns the CPUs near each network interface that is up and has hardware.
func nearInterfaces(sys locality.Sysfs) (sets []launch.CPUs) {
	entries, _ := os.ReadDir(sys.Path("class/net")) // with no sysfs, every CPU counts as near
	for _, entry := range entries {
		_, virtual := os.Stat(sys.Path("class/net", entry.Name(), "device"))
		if virtual == nil && sys.Read("class/net", entry.Name(), "operstate") == "up" {
			sets = append(sets, sys.Interface(entry.Name()).Cores)
		}
	}
	return sets
}
