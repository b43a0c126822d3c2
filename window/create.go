package window

import (
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/win"
)

// Allocate makes a window of n zeroed elements on this rank; n may differ by rank, and be 0. Ranks
// of one host reach it by plain loads and stores.
//
// Every constructor is collective, and fails on all ranks if it fails on one. Ranks compare the
// kinds, sizes and offsets of T's fields; a difference is rma.ErrMismatch. The window works on its
// own duplicate of c, and is revoked with c.
func Allocate[T any](c *comm.Comm, n int, opts ...Option) (*Window[T], error) {
	return construct[T](c, FlavorAllocate, n, nil, opts)
}

// Create makes a window of any slice of the caller's, which it keeps alive until Free. Other ranks
// of the host reach memory from [AllocMem] by loads and stores, and any other by messages. See
// [Allocate] for what all constructors share.
func Create[T any](c *comm.Comm, mem []T, opts ...Option) (*Window[T], error) {
	return construct[T](c, FlavorCreate, len(mem), datatype.Bytes(mem), opts)
}

// CreateDynamic makes a window with no memory, to which each rank may [Window.Attach] its own. See
// [Allocate] for what all constructors share.
func CreateDynamic[T any](c *comm.Comm, opts ...Option) (*Window[T], error) {
	return construct[T](c, FlavorDynamic, 0, nil, opts)
}

// AllocateShared is [Allocate] for ranks that share memory, such as those of comm.SplitShared;
// for others it is rma.ErrUnsupported. Their parts follow one another, unless rank 0 passes
// [SharedNoncontig].
func AllocateShared[T any](c *comm.Comm, n int, opts ...Option) (*Window[T], error) {
	return construct[T](c, FlavorShared, n, nil, opts)
}

func construct[T any](c *comm.Comm, flavor Flavor, n int, mem []byte, opts []Option) (*Window[T], error) {
	cfg := configure(flavor, opts)
	cfg.SetType(datatype.Of[T]())
	v, err := win.New((*communicator.Comm)(c), cfg, n, mem)
	cfg.Comm = v.Window().Comm()
	return typed[T](v, err)
}

func typed[T any](v win.View, err error) (*Window[T], error) {
	if err != nil {
		return nil, err
	}
	return &Window[T]{v: v}, nil
}

// Free is collective, and waits for all live ranks. Then the window lets go of its memory. Touching a
// slice from Local or Shared afterwards is a bug, but never faults. It reaches no later window
// until freed windows have used up a quarter of the address space.
//
// From the start of Free, this rank's calls on the window and its views are rma.ErrClosed. One that is
// under way in another goroutine gives its right result or that error.
//
// No epoch may be open, unless a rank has failed or the communicator is revoked: then Free ends it.
// A view from [As] or [Field] is not freed; that is rma.ErrArg.
//
// A Free that runs during a panic does not wait. To end a window on every path, defer [Window.Close].
func (w *Window[T]) Free() error { return w.view().Free() }

// Close says that this rank is done with the window, and waits for nobody. It ends this rank's epochs,
// whose operations complete in the background; a pending get is dropped, as is what still waits for a Post.
// The memory is served until every
// rank has closed or freed the window. After Free or Close it does nothing, so defer it.
//
// Another rank's call that needs one of this rank, such as Fence, returns rma.ErrClosed.
func (w *Window[T]) Close() error { return w.view().Close() }
