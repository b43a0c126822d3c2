package bootstrap

import (
	"encoding/binary"
	"fmt"

	"github.com/onesided/onesided/rma"
)

// lengthSize is the size of the big-endian length that goes before a part.
const lengthSize = 2

var errGarbled = fmt.Errorf("%w: garbled start-up data: do all ranks run the same version and agree on the job's size?", rma.ErrMismatch)

// pack joins parts of at most MaxPart bytes each.
func pack(parts [][]byte) []byte {
	var data []byte
	for _, part := range parts {
		data = append(binary.BigEndian.AppendUint16(data, uint16(len(part))), part...)
	}
	return data
}

// packedLimit returns the most bytes that pack makes of n parts.
func packedLimit(n int) int { return n * (lengthSize + MaxPart) }

// unpack splits data into the n parts that were packed. They share its memory.
func unpack(data []byte, n int) ([][]byte, error) {
	parts := make([][]byte, n)
	for i := range parts {
		if len(data) < lengthSize {
			return nil, errGarbled
		}
		length := int(binary.BigEndian.Uint16(data))
		data = data[lengthSize:]
		if length > min(len(data), MaxPart) {
			return nil, errGarbled
		}
		parts[i], data = data[:length:length], data[length:]
	}
	if len(data) > 0 {
		return nil, errGarbled
	}
	return parts, nil
}
