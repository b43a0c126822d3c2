// Package verbs is the part of libibverbs that the transport uses, and all of its cgo. It is empty
// without the build tag ib.
//
// It keeps no locks. The caller must not use an object after closing it, and keeps registered
// memory alive and in place.
package verbs
