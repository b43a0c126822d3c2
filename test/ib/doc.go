// Package ib tests whole jobs on a verbs device.
//
//	tools/test-ib [-short]
//
// That script builds the tests with the tags ib and rmadebug, and runs them in a guest whose rxe0
// is active and whose rxe1 is down, as root without CAP_IPC_LOCK.
package ib
