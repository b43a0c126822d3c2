// Package arch tests the module on other architectures, and jobs whose ranks differ in byte order
// and word size. tools/test-arch runs it, and so does:
//
//	go test -tags qemu [-short] ./test/arch
//
// It needs an amd64 machine that runs 386 programs, and Debian's qemu-user-static and clang.
package arch
