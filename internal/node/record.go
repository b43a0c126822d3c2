package node

import (
	"encoding/binary"
	"slices"
)

// A record is a list of byte strings that a rank publishes at start-up.
type record [][]byte

func (r record) encode() (wire []byte) {
	for _, field := range r {
		wire = append(binary.AppendUvarint(wire, uint64(len(field))), field...)
	}
	return wire
}

func decodeRecord(wire []byte, fields int) (r record, ok bool) {
	for len(wire) > 0 {
		size, n := binary.Uvarint(wire)
		if n <= 0 || size > uint64(len(wire)-n) {
			return nil, false
		}
		r, wire = append(r, slices.Clip(wire[n:][:size])), wire[n:][size:]
	}
	return r, len(r) == fields
}
