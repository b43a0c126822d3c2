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
	if p.size == 1 {
		var copied [1]byte
		if err := x.AllGatherU8(copied[:], []byte{1}); err == nil && copied[0] == 0 && launchedSize() > 1 {
			return nil, fmt.Errorf("%w: the launcher started %d ranks, but the communicator has one, and its AllGatherU8 copies nothing: build empi with -tags mpi",
				rma.ErrUnsupported, launchedSize())
		}
		return alone(), nil
	}
	return newJob(p, borrowed{host: x, place: p}, nil, nil)
}

// borrowed is the medium of a rank that borrows an Exchanger.
type borrowed struct {
	noLauncher
	place
	host Exchanger
}

func (borrowed) Started()         {}
func (borrowed) Close(bool) error { return nil }

// Allgather exchanges the lengths, and then the parts padded to the longest.
func (b borrowed) Allgather(mine []byte) ([][]byte, error) {
	headers, err := b.exchange(binary.BigEndian.AppendUint16(nil, uint16(len(mine))))
	if err != nil {
		return nil, err
	}
	lengths := make([]int, b.size)
	for rank, header := range headers {
		lengths[rank] = int(binary.BigEndian.Uint16(header))
	}
	if slices.Max(lengths) > MaxPart || lengths[b.rank] != len(mine) {
		return nil, errGarbled
	}
	padded := make([]byte, max(slices.Max(lengths), 1)) // bindings take the address of element 0
	copy(padded, mine)
	parts, err := b.exchange(padded)
	for rank := range parts {
		parts[rank] = slices.Clip(parts[rank][:lengths[rank]])
	}
	return parts, err
}

func (b borrowed) exchange(mine []byte) ([][]byte, error) {
	all := make([]byte, b.size*len(mine))
	if err := b.host.AllGatherU8(all, mine); err != nil {
		return nil, fmt.Errorf("%w: AllGatherU8: %w", rma.ErrRankFailed, err)
	}
	return slices.Collect(slices.Chunk(all, len(mine))), nil
}
