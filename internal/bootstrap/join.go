package bootstrap

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"

	"github.com/onesided/onesided/rma"
)

// An Exchanger is a communicator of another library, such as MPI.
type Exchanger interface {
	Rank() int
	Size() int
	// AllGatherU8 fills dest with every rank's orig, in rank order. All give the same length.
	AllGatherU8(dest, orig []uint8) error
}

// Join is collective, and starts a job among the ranks of x. It calls x only from the goroutine
// that calls Join or Allgather, as MPI may require, so its waits are as long as those of x.
func Join(x Exchanger) (Job, error) {
	if v := reflect.ValueOf(x); x == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, fmt.Errorf("%w: nil Exchanger", rma.ErrArg)
	}
	p := place{x.Rank(), x.Size()}
	if err := p.check(); err != nil {
		return nil, err
	}
	return newJob(p, guest{host: x, place: p}, nil)
}

// A guest is the medium of a rank that borrows an Exchanger.
type guest struct {
	noLauncher
	place
	host Exchanger
}

func (guest) Started()         {}
func (guest) Close(bool) error { return nil }

// Allgather exchanges the lengths, and then the parts padded to the longest.
func (g guest) Allgather(mine []byte) ([][]byte, error) {
	headers, err := g.exchange(binary.BigEndian.AppendUint16(nil, uint16(len(mine))))
	if err != nil {
		return nil, err
	}
	lengths := make([]int, g.size)
	for rank, header := range headers {
		lengths[rank] = int(binary.BigEndian.Uint16(header))
	}
	if slices.Max(lengths) > MaxPart || lengths[g.rank] != len(mine) {
		return nil, errGarbled
	}
	padded := make([]byte, max(slices.Max(lengths), 1)) // bindings take the address of element 0
	copy(padded, mine)
	parts, err := g.exchange(padded)
	for rank := range parts {
		parts[rank] = slices.Clip(parts[rank][:lengths[rank]])
	}
	return parts, err
}

func (g guest) exchange(mine []byte) ([][]byte, error) {
	all := make([]byte, g.size*len(mine))
	if err := g.host.AllGatherU8(all, mine); err != nil {
		return nil, fmt.Errorf("%w: AllGatherU8: %w", rma.ErrRankFailed, err)
	}
	return slices.Collect(slices.Chunk(all, len(mine))), nil
}
