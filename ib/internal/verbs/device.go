//go:build ib

package verbs

/*
#cgo LDFLAGS: -libverbs
#include "shim.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"unsafe"
)

// Device is an open device with one protection domain.
type Device struct {
	Limits
	watch
	context *C.struct_ibv_context
	pd      *C.struct_ibv_pd
}

// Limits is what a device and its port can do.
type Limits struct {
	LID           uint16
	MTU           int // in bytes
	MaxMessage    int
	MaxRegion     uint64
	MaxWork       int // in one queue
	MaxCompletion int // in one queue
	MaxGather     int // pieces of a write, at most Gather
	MaxScatter    int // pieces of a read, at most Gather
	ReadsOut      int // reads and atomics that a queue pair may have under way
	ReadsIn       int // and may serve at once
	AtomicWithCPU bool
	NeedsGlobal   bool // every packet needs the global route header
}

// forkInit makes registered memory safe from fork. It fails only if another library in the process
// has registered memory already, and then the choice was that library's.
var forkInit = sync.OnceFunc(func() { C.ibv_fork_init() })

// Open opens a device for use through one port.
func Open(name string, port int) (*Device, error) {
	forkInit()
	context, err := openContext(name)
	if err != nil {
		return nil, err
	}
	d := &Device{context: context}
	if err = cmp.Or(d.query(port), d.open(context.async_fd)); err == nil {
		if d.pd, err = C.ibv_alloc_pd(context); d.pd != nil {
			return d, nil
		}
		err = failed("ibv_alloc_pd", err)
	}
	d.close()
	C.ibv_close_device(context)
	return nil, err
}

func openContext(name string) (*C.struct_ibv_context, error) {
	var n C.int
	list, err := C.ibv_get_device_list(&n)
	if list == nil {
		return nil, failed("ibv_get_device_list", err)
	}
	defer C.ibv_free_device_list(list)
	for _, device := range unsafe.Slice(list, n) {
		if C.GoString(C.ibv_get_device_name(device)) != name {
			continue
		}
		if device.transport_type != C.IBV_TRANSPORT_IB {
			return nil, errors.New("it is neither InfiniBand nor RoCE")
		}
		context, err := C.ibv_open_device(device)
		if context == nil {
			return nil, failed("ibv_open_device", err)
		}
		return context, nil
	}
	return nil, errors.New("libibverbs does not list it: its provider or its file in /dev/infiniband is missing")
}

func (d *Device) query(port int) error {
	var device C.struct_ibv_device_attr
	if err := status("ibv_query_device", C.ibv_query_device(d.context, &device)); err != nil {
		return err
	}
	if device.atomic_cap == C.IBV_ATOMIC_NONE {
		return errors.New("it has no atomics")
	}
	var attr C.struct_ibv_port_attr
	if err := status("ibv_query_port", C.rma_query_port(d.context, C.uint8_t(port), &attr)); err != nil {
		return err
	}
	d.Limits = Limits{
		LID:           uint16(attr.lid),
		MTU:           128 << attr.active_mtu,
		MaxMessage:    int(min(attr.max_msg_sz, 1<<30)),
		MaxRegion:     uint64(device.max_mr_size),
		MaxWork:       int(device.max_qp_wr),
		MaxCompletion: int(device.max_cqe),
		MaxGather:     min(int(device.max_sge), Gather),
		MaxScatter:    max(1, min(int(device.max_sge_rd), int(device.max_sge), Gather)),
		ReadsOut:      min(int(device.max_qp_init_rd_atom), 128),
		ReadsIn:       min(int(device.max_qp_rd_atom), 128),
		NeedsGlobal:   attr.flags&C.IBV_QPF_GRH_REQUIRED != 0,
		AtomicWithCPU: device.atomic_cap == C.IBV_ATOMIC_GLOB,
	}
	return nil
}

// Close frees the device, after everything that was made from it.
func (d *Device) Close() {
	d.close()
	C.ibv_dealloc_pd(d.pd)
	C.ibv_close_device(d.context)
}

// Access says who may do what with a Region. The device may always read it for this process.
type Access uint32

// The kinds of access.
const (
	Local    Access = C.IBV_ACCESS_LOCAL_WRITE
	Transfer Access = Local | C.IBV_ACCESS_REMOTE_READ | C.IBV_ACCESS_REMOTE_WRITE
	Full     Access = Transfer | C.IBV_ACCESS_REMOTE_ATOMIC
)

// Region is registered memory.
type Region struct {
	LocalKey, RemoteKey uint32
	mr                  *C.struct_ibv_mr
}

// Address returns where the device finds mem.
func Address(mem []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(mem)))) }

// Register locks mem, which is not on a goroutine's stack, and makes it known to the device.
func (d *Device) Register(mem []byte, access Access) (Region, error) {
	mr, err := C.rma_register(d.pd, C.uintptr_t(Address(mem)), C.size_t(len(mem)), C.unsigned(access))
	if mr == nil {
		return Region{}, failed("ibv_reg_mr", err)
	}
	return Region{uint32(mr.lkey), uint32(mr.rkey), mr}, nil
}

// Close ends the registration. It may be repeated.
func (r *Region) Close() {
	if r.mr != nil {
		C.ibv_dereg_mr(r.mr)
		r.mr = nil
	}
}

func failed(call string, errno error) error {
	if errno == nil {
		return errors.New(call + " failed")
	}
	return fmt.Errorf("%s: %w", call, errno)
}

// status makes an error of a result that is an errno. Some providers negate it.
func status(call string, result C.int) error {
	if result == 0 {
		return nil
	}
	return failed(call, syscall.Errno(max(result, -result)))
}
