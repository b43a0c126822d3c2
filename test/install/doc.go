// Package install tests that the module works outside its checkout. It needs git, and the module's
// dependencies in the module cache, but no network:
//
//	go mod download && go test -tags install ./test/install
package install
