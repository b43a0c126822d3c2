package window

import (
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/memory"
)

// AllocMem returns n zeroed elements that the other ranks of this host can map. Given to [Create] or
// [Window.Attach], whole or in part, they are reached by loads and stores. It is local. The
// memory is not collected: it lasts until [FreeMem], or until the world is closed. A page goes back
// to the system with the last slice on it, and is not handed out again.
func AllocMem[T any](c *comm.Comm, n int) ([]T, error) {
	g := (*communicator.Comm)(c).Group()
	call := g.Begin("window.AllocMem", -1)
	if err := g.Usable(); err != nil {
		return nil, call.End(0, err)
	}
	typ, err := datatype.Of[T]()
	if err != nil {
		return nil, call.End(0, err)
	}
	size, err := memory.Bytes(n, typ.Size)
	if size == 0 {
		return nil, call.End(0, err)
	}
	mem, err := g.Node.Heap.Alloc(size)
	return datatype.Slice[T](mem), call.End(size, err)
}

// FreeMem frees a slice that [AllocMem] returned. It is rma.ErrArg for any other. Memory that a window
// still exposes lasts until that window's Free, or its Detach.
func FreeMem[T any](c *comm.Comm, mem []T) error {
	g := (*communicator.Comm)(c).Group()
	call := g.Begin("window.FreeMem", -1)
	if err := g.Usable(); err != nil || cap(mem) == 0 {
		return call.End(0, err)
	}
	return call.End(0, g.Node.Heap.Free(datatype.Bytes(mem)))
}
