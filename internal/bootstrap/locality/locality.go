// Package locality finds the cores that are near a device, from sysfs.
package locality

import (
	"math/bits"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

// Sysfs is the folder on which sysfs is mounted.
type Sysfs string

// Place is where a device sits in its machine.
type Place struct {
	Node  int   // the NUMA node; -1 if unknown
	Cores []int // the near cores, ascending; the whole machine's if unknown
}

// Read returns the text of an attribute, or "" if it cannot be read.
func (s Sysfs) Read(path ...string) string {
	return attribute(s.Path(path...))
}

// Path returns the path of an entry.
func (s Sysfs) Path(path ...string) string {
	return filepath.Join(string(s), filepath.Join(path...))
}

// RDMADevice returns the place of a verbs device. A software device is where its network
// interface is.
func (s Sysfs) RDMADevice(name string) Place {
	if parent := s.Read("class/infiniband", name, "parent"); parent != "" {
		return s.Interface(parent)
	}
	return s.place(s.Path("class/infiniband", name, "device"))
}

// Interface returns the place of a network interface.
func (s Sysfs) Interface(name string) Place {
	return s.place(s.Path("class/net", name, "device"))
}

// Speed returns the Mbit/s of a network interface, or 0 if they are unknown. A virtual interface claims any speed, so it
// counts only if it has a device, or lies on one, as a bond or a VLAN does.
func (s Sysfs) Speed(name string) int {
	own, _ := filepath.Glob(s.Path("class/net", name, "device")) // a name that is no pattern matches nothing
	below, _ := filepath.Glob(s.Path("class/net", name, "lower_*/device"))
	if speed, err := strconv.Atoi(s.Read("class/net", name, "speed")); err == nil && len(own)+len(below) > 0 {
		return max(speed, 0)
	}
	return 0
}

// place asks the device and then its ancestors, since a virtio or USB device has no attributes of
// locality, but the PCI device above it has.
func (s Sysfs) place(device string) Place {
	p := Place{Node: -1}
	top, _ := filepath.EvalSymlinks(string(s))
	dir, err := filepath.EvalSymlinks(device)
	for ; err == nil && strings.HasPrefix(dir, top+"/"); dir = filepath.Dir(dir) {
		if node, err := strconv.Atoi(attribute(dir + "/numa_node")); err == nil && p.Node < 0 {
			p.Node = max(node, -1)
		}
		if mask := attribute(dir + "/local_cpus"); mask != "" {
			p.Cores = parseMask(mask)
			break
		}
	}
	if len(p.Cores) == 0 && p.Node >= 0 {
		p.Cores = parseMask(s.Read("devices/system/node", "node"+strconv.Itoa(p.Node), "cpumap"))
	}
	if len(p.Cores) == 0 {
		p.Cores = parseList(s.Read("devices/system/cpu/online"))
	}
	if len(p.Cores) == 0 {
		for core := range runtime.NumCPU() {
			p.Cores = append(p.Cores, core)
		}
	}
	return p
}

func attribute(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(text))
}

// parseMask reads 32-bit hexadecimal words, the highest first, such as "00000003,0000ff00".
func parseMask(text string) []int {
	var cores []int
	words := strings.Split(text, ",")
	for i := range words {
		word, err := strconv.ParseUint(words[len(words)-1-i], 16, 32)
		if err != nil {
			return nil
		}
		for ; word != 0; word &= word - 1 {
			cores = append(cores, 32*i+bits.TrailingZeros64(word))
		}
	}
	return cores
}

// parseList reads ranges such as "0-3,8".
func parseList(text string) []int {
	var cores []int
	for span := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 16)
		last, err2 := strconv.ParseUint(to, 10, 16)
		if err1 != nil || err2 != nil {
			return nil
		}
		for core := first; core <= last; core++ {
			cores = append(cores, int(core))
		}
	}
	return cores
}
