//go:build ib

package ib

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/onesided/onesided/internal/bootstrap/locality"
)

const (
	fullMember = 1 << 15
	mostKeys   = 8
)

// partitions are the keys that a port may use, in the order of its table, and their indexes there. 0 ends the list.
type partitions struct {
	keys    [mostKeys]uint16
	indexes [mostKeys]int
}

// readPartitions returns the first keys of which a port is a full member; or the one at an index, unless that is unset.
func readPartitions(sys locality.Sysfs, p Path, only int) (found partitions, err error) {
	dir := fmt.Sprintf("class/infiniband/%s/ports/%d/pkeys", p.Device, p.Port.Number)
	for index, n := max(only, 0), 0; n < mostKeys && (only == unset || index == only); index++ {
		key, err := strconv.ParseUint(sys.Read(dir, strconv.Itoa(index)), 0, 16)
		if err != nil {
			break
		}
		if key&^fullMember != 0 && (key&fullMember != 0 || only != unset) {
			found.keys[n], found.indexes[n] = uint16(key|fullMember), index
			n++
		}
	}
	switch {
	case found.keys[0] != 0:
		return found, nil
	case only != unset:
		return found, fmt.Errorf("RMA_IB_PKEY_INDEX=%d names no partition key", only)
	}
	return found, errors.New("it is a full member of no partition; RMA_IB_PKEY_INDEX chooses a key")
}

// common returns this port's index of the first key that a peer has too. The lower rank's order counts.
func (p *partitions) common(theirs [mostKeys]uint16, lower bool) (index int, ok bool) {
	first := theirs
	if lower {
		first = p.keys
	}
	for _, key := range first {
		if i := slices.Index(p.keys[:], key); key != 0 && i >= 0 && slices.Contains(theirs[:], key) {
			return p.indexes[i], true
		}
	}
	return 0, false
}
