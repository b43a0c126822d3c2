package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/ib"
	"github.com/onesided/onesided/internal/bootstrap/launch"
	"github.com/onesided/onesided/internal/bootstrap/locality"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/version"
	"github.com/onesided/onesided/rma"
)

// A report is lines of a label and a value.
type report struct{ strings.Builder }

func (r *report) line(label, value string) { fmt.Fprintf(r, "%-16s%s\n", label, value) }

// describe returns the report, and why verbs cannot be used.
func describe(s settings.Settings) (text string, noVerbs error) {
	var r report
	name, _ := os.Hostname() // it is only a label
	r.line("host", name)
	r.line("version", fmt.Sprintf("%s, %s, %s/%s", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH))
	r.line("architecture", arch.Local().String())

	var paths report
	if noVerbs = paths.paths(s.Iface); noVerbs == nil {
		r.line("transports", "shm, ib, tcp")
	} else {
		r.line("transports", "shm, tcp")
		r.line("  not ib", strings.ReplaceAll(noVerbs.Error(), "\n", "; "))
	}
	r.interfaces()
	r.devices()
	r.WriteString(paths.String())
	r.limits()
	return r.String(), noVerbs
}

func (r *report) interfaces() {
	all, err := net.Interfaces()
	if err != nil {
		r.line("interface", err.Error())
	}
	for _, i := range all {
		addresses, _ := i.Addrs() // one that has just gone has none
		if i.Flags&net.FlagUp != 0 && len(addresses) > 0 {
			near := locality.Sysfs("/sys").Interface(i.Name)
			r.line("interface", fmt.Sprintf("%s %v, %s", i.Name, addresses, place(near.Node, near.Cores)))
		}
	}
}

func (r *report) devices() {
	devices, err := ib.Devices()
	if err != nil {
		r.line("device", err.Error())
	} else if len(devices) == 0 {
		r.line("device", "none")
	}
	for _, d := range devices {
		r.line("device", fmt.Sprintf("%v, %s", d, place(d.NUMANode, d.Cores)))
	}
}

// paths tries every path, in a rank's order. It returns an error if none works.
func (r *report) paths(iface string) error {
	paths, err := ib.Paths(iface)
	if !ib.Built && !errors.Is(err, rma.ErrArg) {
		_, unbuilt := ib.Path{}.Probe()
		return unbuilt
	}
	works := false
	for _, path := range paths {
		r.line("path", path.String())
		l, failure := path.Probe()
		if failure != nil {
			r.line("  unusable", failure.Error())
			err = cmp.Or(err, fmt.Errorf("%v: %w", path, failure))
			continue
		}
		works = true
		r.line("  transfers", fmt.Sprintf("MTU %d, inline %s, message %s, gather %d, reads in flight %d",
			l.MTU, size(uint64(l.Inline)), size(uint64(l.Message)), l.Gather, l.Reads))
		r.line("  memory", fmt.Sprintf("region %s, cache %s, %s locked per peer",
			size(l.Region), size(uint64(l.Cache)), size(uint64(l.PeerMemory))))
		r.line("  atomics", map[bool]string{false: "within the device", true: "with the CPUs too"}[l.AtomicWithCPU])
		r.line("  ranks", fmt.Sprint("at most ", l.Ranks))
	}
	if works {
		return nil
	}
	return err
}

func (r *report) limits() {
	if cores, err := launch.Cores(); err == nil {
		r.line("cores", ranges(slices.Concat(cores...)))
	}
	r.line("free memory", size(uint64(max(sys.Available(), 0))&^(1<<20-1)))
	if limit, ok := sys.LockedMemory(); ok {
		r.line("locked memory", size(limit)+" (ulimit -l)")
	}
	if limit, ok := sys.OpenFiles(); ok {
		r.line("open files", fmt.Sprint(limit, " (ulimit -n, as Go raises it)"))
	}
}

func place(node int, cores []int) string {
	if node < 0 {
		return "near cores " + ranges(cores)
	}
	return fmt.Sprintf("NUMA node %d, near cores %s", node, ranges(cores))
}

// ranges writes ascending numbers as taskset -c takes them.
func ranges(numbers []int) string {
	var spans []string
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		span := strconv.Itoa(numbers[0])
		if n > 1 {
			span += "-" + strconv.Itoa(numbers[n-1])
		}
		spans, numbers = append(spans, span), numbers[n:]
	}
	return strings.Join(spans, ",")
}

// size uses the largest unit that is exact.
func size(bytes uint64) string {
	if bytes == math.MaxUint64 {
		return "unlimited"
	}
	units := []string{"B", "KiB", "MiB", "GiB"}
	for len(units) > 1 && bytes != 0 && bytes%1024 == 0 {
		bytes, units = bytes/1024, units[1:]
	}
	return fmt.Sprint(bytes, " ", units[0])
}
