//go:build ib

package ib

import (
	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/transport"
)

// probe opens a world of one rank, which needs no side channel.
func probe(path Path) (Limits, error) {
	o, err := readOptions()
	if err != nil {
		return Limits{}, err
	}
	e, err := openPath(transport.Config{Arch: []arch.Descriptor{arch.Local()}}, o, path)
	if err != nil {
		return Limits{}, err
	}
	defer e.free()
	e.spawn(e.reapInBackground)
	self, d := &e.links[0], e.device
	landing := remote{link: self, chunks: chunks{self.theirs.Landing, 30, []uint32{self.theirs.Key}}}
	if err = landing.Get(make([]byte, wordSize), 0); err == nil {
		err = landing.Flush()
	}
	if err != nil {
		return Limits{}, self.cause
	}
	return Limits{
		MTU: int(e.address.MTU), Inline: self.queuePairs[0].pair.Inline, Message: d.MaxMessage, Region: 1 << e.chunkShift(),
		Gather: d.MaxGather, Reads: d.ReadsOut, Ranks: d.MaxCompletion / max(slotCount, o.pairs*minDepth),
		PeerMemory: e.peerMemory(), Cache: e.registry.budget, AtomicWithCPU: d.AtomicWithCPU,
	}, nil
}
