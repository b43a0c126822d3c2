package ib

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/onesided/onesided/internal/bootstrap/locality"
	"github.com/onesided/onesided/rma"
)

// ErrNoDevice says that the machine has no verbs device at all. It also matches
// [rma.ErrUnsupported].
var ErrNoDevice = fmt.Errorf("%w: no verbs device", rma.ErrUnsupported)

// Device is a verbs device.
type Device struct {
	Name     string // such as "mlx5_0"
	Ports    []Port
	NUMANode int   // -1 if unknown
	Cores    []int // the near cores, ascending; the whole machine's if unknown
}

// Port is one port of a [Device].
type Port struct {
	Number    int // from 1
	State     PortState
	LinkLayer LinkLayer
}

// PortState is a port's logical state, as the kernel names it.
type PortState string

// The states of a port. Only an active one carries traffic.
const (
	PortDown   PortState = "DOWN"
	PortInit   PortState = "INIT" // the link is up, but no subnet manager has configured it
	PortArmed  PortState = "ARMED"
	PortActive PortState = "ACTIVE"
)

// LinkLayer is the network under a port, as the kernel names it.
type LinkLayer string

// The link layers.
const (
	InfiniBand LinkLayer = "InfiniBand"
	Ethernet   LinkLayer = "Ethernet" // RoCE
)

// String returns the port's number, state and link layer.
func (p Port) String() string {
	return fmt.Sprintf("port %d %s %s", p.Number, p.State, p.LinkLayer)
}

// String returns the device's name and ports.
func (d Device) String() string {
	ports := make([]string, len(d.Ports))
	for i, p := range d.Ports {
		ports[i] = p.String()
	}
	return d.Name + " (" + strings.Join(ports, ", ") + ")"
}

// Devices returns the machine's verbs devices, by name. Having none is not an error.
func Devices() ([]Device, error) { return devices(sysfs) }

// sysfs is where devices are listed. Tests make one up.
var sysfs = locality.Sysfs("/sys")

func devices(sys locality.Sysfs) ([]Device, error) {
	entries, err := os.ReadDir(sys.Path("class/infiniband"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: listing verbs devices: %w", rma.ErrUnsupported, err)
	}
	var found []Device
	for _, entry := range entries {
		place := sys.RDMADevice(entry.Name())
		found = append(found, Device{entry.Name(), ports(sys, entry.Name()), place.Node, place.Cores})
	}
	return found, nil
}

func ports(sys locality.Sysfs, device string) []Port {
	dir := "class/infiniband/" + device + "/ports"
	entries, _ := os.ReadDir(sys.Path(dir)) // a device that is being removed has no ports
	var found []Port
	for _, entry := range entries {
		number, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		_, state, _ := strings.Cut(sys.Read(dir, entry.Name(), "state"), ": ") // "4: ACTIVE"
		found = append(found, Port{number, PortState(state), LinkLayer(sys.Read(dir, entry.Name(), "link_layer"))})
	}
	slices.SortFunc(found, func(a, b Port) int { return a.Number - b.Number })
	return found
}
