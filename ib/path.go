package ib

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/onesided/onesided/internal/bootstrap/locality"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// Path is a way onto the network: an active port, and one of its addresses.
type Path struct {
	Device   string
	Port     Port
	GIDIndex int
	GID      netip.Addr // 16 bytes; an IPv4 address is mapped
}

// String returns the device, port and address.
func (p Path) String() string {
	return fmt.Sprintf("%s port %d GID %d (%s)", p.Device, p.Port.Number, p.GIDIndex, p.GID.Unmap())
}

// Limits is what the transport can do on a [Path]. Sizes are in bytes.
type Limits struct {
	MTU           int
	Inline        int    // the longest put that needs no buffer
	Message       int    // longer transfers are split
	Region        uint64 // larger windows are registered in chunks
	Gather        int    // the pieces of one write
	Reads         int    // the reads and atomics that one queue pair has under way
	Ranks         int    // the largest job that the completion queues have room for
	PeerMemory    int    // about what a connection locks
	Cache         int    // the budget of the registration cache
	AtomicWithCPU bool   // the device's atomics also exclude its host's CPUs
}

// Probe opens the path as a rank would, has the device read this process's memory through it, and
// returns its limits. It needs the build tag ib.
func (p Path) Probe() (Limits, error) { return probe(p) }

// Paths returns the paths that the RMA_IB_* variables allow, in the order in which a rank of this
// process tries them: by the kind of address, and then the device nearest to its cores. On RoCE,
// addresses of iface, an interface or a subnet as in RMA_IFACE, come first; it may be empty.
//
// If there is no path, the error lists what was found. It is [ErrNoDevice] if that is nothing.
func Paths(iface string) ([]Path, error) {
	o, err := readOptions()
	if err != nil {
		return nil, err
	}
	cores, _ := sys.Allowed() // with no known core, all devices are equally near
	return paths(sysfs, o, iface, cores)
}

func paths(sys locality.Sysfs, o options, iface string, cores sys.Cores) ([]Path, error) {
	all, err := devices(sys)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%w: found none in %s", ErrNoDevice, sys.Path("class/infiniband"))
	}
	var found []candidate
	why := "no port is active"
	if o.port != unset {
		why = fmt.Sprintf("RMA_IB_PORT=%d names no active port", o.port)
	}
	named := slices.DeleteFunc(slices.Clone(all), func(d Device) bool {
		return o.device != "" && !strings.EqualFold(d.Name, o.device)
	})
	if len(named) == 0 {
		why = fmt.Sprintf("RMA_IB_DEVICE=%q names no device", o.device)
	} else if o.device != "" {
		why += " on " + named[0].Name
	}
	for _, d := range named {
		for _, port := range d.Ports {
			if port.State != PortActive || o.port != unset && port.Number != o.port {
				continue
			}
			c, err := bestGID(sys, Path{Device: d.Name, Port: port}, o.gidIndex, iface)
			if err != nil {
				why = fmt.Sprintf("%s port %d: %v", d.Name, port.Number, err)
				continue
			}
			c.near = countAllowed(d.Cores, cores)
			found = append(found, c)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: %s; found %s", rma.ErrUnsupported, why, list(all))
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.reach, a.reach), cmp.Compare(b.near, a.near)) })
	ordered := make([]Path, len(found))
	for i, c := range found {
		ordered[i] = c.Path
	}
	return ordered, nil
}

func list(all []Device) string {
	texts := make([]string, len(all))
	for i, d := range all {
		texts[i] = d.String()
	}
	return strings.Join(texts, ", ")
}

func countAllowed(near []int, allowed sys.Cores) (n int) {
	for _, core := range near {
		if allowed.Has(core) {
			n++
		}
	}
	return n
}

type candidate struct {
	Path
	reach reach
	near  int // of this process's cores
}

// reach ranks addresses by how likely peers are to share their network. That counts for more than
// nearness, so that the ranks of a job agree on a network.
type reach int

const (
	linkLocal reach = iota + 1
	roceV1
	routableIPv6
	routableIPv4
	onIface
	fabric // InfiniBand
)

func bestGID(sys locality.Sysfs, p Path, index int, iface string) (best candidate, err error) {
	dir := fmt.Sprintf("class/infiniband/%s/ports/%d", p.Device, p.Port.Number)
	for i := range 256 {
		if index != unset && i != index {
			continue
		}
		name := strconv.Itoa(i)
		gid, err := netip.ParseAddr(sys.Read(dir, "gids", name))
		if err != nil {
			break
		}
		if raw := gid.As16(); [8]byte(raw[8:]) == [8]byte{} {
			continue // an empty entry
		}
		p.GIDIndex, p.GID = i, gid
		if p.Port.LinkLayer != Ethernet {
			return candidate{Path: p, reach: fabric}, nil
		}
		r := roceReach(gid.Unmap(), sys.Read(dir, "gid_attrs/types", name), sys.Read(dir, "gid_attrs/ndevs", name), iface)
		if r > best.reach {
			best = candidate{Path: p, reach: r}
		}
	}
	switch {
	case best.reach != 0:
		return best, nil
	case index != unset:
		return best, fmt.Errorf("RMA_IB_GID_INDEX=%d names no GID", index)
	}
	return best, errors.New("it has no GID")
}

func roceReach(addr netip.Addr, version, netdev, iface string) reach {
	subnet, _ := netip.ParsePrefix(iface) // the name of an interface gives a subnet with no address
	switch {
	case addr.IsLinkLocalUnicast():
		return linkLocal
	case version != "RoCE v2":
		return roceV1
	case subnet.Contains(addr), addr.Is4() && iface != "" && strings.EqualFold(netdev, iface):
		return onIface
	case addr.Is4():
		return routableIPv4
	}
	return routableIPv6
}
