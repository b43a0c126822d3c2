package win

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport/shm"
	"github.com/onesided/onesided/rma"
)

const fuzzedSize = 256

// serve runs records on a window that lies between two guards, and checks those.
func serve(t *testing.T, records []byte) (mem []byte, g origin, ok bool) {
	all := make([]byte, 3*fuzzedSize)
	mem = all[fuzzedSize : 2*fuzzedSize]
	world, err := communicator.Start(node.Config{Job: bootstrap.InProcess(1)[0], Domain: new(shm.Domain)})
	if err != nil {
		t.Fatal(err)
	}
	defer world.Group().Close()
	cfg := NewConfig(FlavorCreate)
	cfg.SetType(byteType, nil)
	v, err := New(world, cfg, len(mem), mem)
	if err != nil {
		t.Fatal(err)
	}
	in, out := getBuffer(len(records)), getBuffer(0)
	_, ok = v.w.server.execute(&g, append(in.bytes[:0], records...), out.bytes[:0:bufferSize])
	if zeros := make([]byte, fuzzedSize); !bytes.Equal(all[:fuzzedSize], zeros) || !bytes.Equal(all[2*fuzzedSize:], zeros) {
		t.Error("memory outside the window changed")
	}
	return mem, g, ok
}

var ones = bytes.Repeat([]byte{1}, 16)

func plain(a Action, op rma.Op, length uint32, offset uint64) []byte {
	return append(record{a, op, datatype.Int64, 8, length, offset}.append(nil), ones...)
}

func column(a Action, offset, stride uint64) []byte {
	b := binary.LittleEndian.AppendUint64(record{a, rma.Sum, datatype.Int64, shaped | 8, 8, offset}.append(nil), stride)
	b, _ = layout.Vector(2, 1, 3).AppendPiece(b, 0, 8, bufferSize)
	return append(b, ones...)
}

var batches = map[string]struct {
	records []byte
	ok      bool
	fault   uint8
}{
	"put":              {plain(Put, 0, 16, fuzzedSize-16), true, 0},
	"column":           {column(Accumulate, fuzzedSize-32, 8), true, 0},
	"put past the end": {plain(Put, 0, 16, fuzzedSize-15), true, faultRange},
	"long column":      {column(Put, fuzzedSize-31, 8), true, faultRange},
	"wide stride":      {column(Put, 0, 1<<30), true, faultRange},
	"misaligned":       {plain(Accumulate, rma.Sum, 16, 1), true, faultAlignment},
	"narrow stride":    {column(Put, 0, 7), false, 0},
	"wrapping offset":  {plain(Put, 0, 16, 1<<64-8), false, 0},
	"missing data":     {plain(Put, 0, 24, 0), false, 0},
	"part of a number": {plain(Accumulate, rma.Sum, 12, 0), false, 0},
	"unfit operator":   {plain(Accumulate, rma.MinLoc, 16, 0), false, 0},
	"wide swap":        {plain(Swap, 0, 16, 0), false, 0},
	"unknown action":   {plain(Swap+1, 0, 16, 0), false, 0},
	"no such slot":     {record{action: actNotify, offset: 16}.append(nil), false, 0},
	"too much to get":  {bytes.Repeat(record{action: Get, length: maxElement}.append(nil), 2), false, 0},
}

func TestTheTargetChecksEveryRecord(t *testing.T) {
	for name, b := range batches {
		mem, g, ok := serve(t, b.records)
		changed := bytes.Count(mem, []byte{1})
		if ok != b.ok || uint8(g.fault) != b.fault || (changed == len(ones)) != (b.ok && b.fault == 0) || changed%len(ones) != 0 {
			t.Errorf("%s: accepted %v, with fault %d and %d bytes changed", name, ok, uint8(g.fault), changed)
		}
	}
}

func FuzzBatch(f *testing.F) {
	for _, b := range batches {
		f.Add(b.records)
	}
	f.Fuzz(func(t *testing.T, records []byte) { serve(t, records) })
}
