package main

import (
	"errors"
	"slices"

	"github.com/onesided/onesided/ib"
	"github.com/onesided/onesided/internal/launch"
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
	if *b = binding(text); *b != bindNone && *b != bindCore && *b != bindNIC {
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
		return near(devices)
	}
	return nil, nil
}

// near returns the allowed CPUs near each device that has an active port.
func near(devices []ib.Device) ([]launch.CPUs, error) {
	var sets []launch.CPUs
	for _, d := range devices {
		if slices.ContainsFunc(d.Ports, func(p ib.Port) bool { return p.State == ib.PortActive }) {
			sets = append(sets, d.Cores)
		}
	}
	if len(sets) == 0 {
		return nil, errors.New("this machine has no InfiniBand or RoCE device with an active port; use -bind core or none")
	}
	return launch.Within(sets)
}
