// Package ib is the transport for InfiniBand and RoCE, on libibverbs.
//
// Programs do not call it to communicate: package comm chooses it between hosts when the program
// is built with the tag ib, which needs cgo and libibverbs-dev:
//
//	go build -tags ib
//
// [Devices] is pure Go and works in every build. docs/infiniband.md lists the RMA_IB_* variables
// and the limits.
package ib
