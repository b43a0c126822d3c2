package conformance

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/onesided/onesided/rma"
)

// A check that fails panics with a failure, which catch turns into the case's error.
type failure struct{ error }

func catch(body func()) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.error
		default:
			panic(p)
		}
	}()
	body()
	return nil
}

func failf(format string, args ...any) {
	panic(failure{fmt.Errorf("%s: %w", callSites(), fmt.Errorf(format, args...))})
}

// callSites names the innermost lines outside this file that led to a failure.
func callSites() string {
	var sites []string
	for depth := 1; len(sites) < 3; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		if name := path.Base(file); name != "check.go" {
			sites = append(sites, fmt.Sprintf("%s:%d", name, line))
		}
	}
	return strings.Join(sites, " < ")
}

// label puts name in front of any failure in body.
func label(name string, body func()) {
	if err := catch(body); err != nil {
		panic(failure{fmt.Errorf("%s: %w", name, err)})
	}
}

// spawn runs body in a goroutine. The function it returns waits for body, and fails if body did.
func spawn(body func()) (wait func()) {
	done := make(chan error, 1)
	go func() { done <- catch(body) }()
	return func() { rethrow(<-done) }
}

// parallel runs body in n goroutines, and fails as soon as one of them does.
func parallel(n int, body func(i int)) {
	done := make(chan error, n)
	for i := range n {
		go func() { done <- catch(func() { body(i) }) }()
	}
	for range n {
		rethrow(<-done)
	}
}

func rethrow(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must(err error) {
	if err != nil {
		failf("%w", err)
	}
}

func got[T any](v T, err error) T {
	must(err)
	return v
}

func errOf[T any](_ T, err error) error { return err }

func expect(ok bool, claim string) {
	if !ok {
		failf("not true: %s", claim)
	}
}

func equal[T comparable](have, want T, what string) {
	if have != want {
		failf("%s is %v, want %v", what, have, want)
	}
}

func same[T comparable](have, want []T, what string) {
	if len(have) != len(want) {
		failf("%s has %d elements, want %d", what, len(have), len(want))
	}
	for i := range want {
		if have[i] != want[i] {
			failf("%s: element %d of %d is %v, want %v", what, i, len(want), have[i], want[i])
		}
	}
}

// refused checks that err is an *rma.Error that names its call and has one of the causes.
func refused(err error, causes ...error) *rma.Error {
	if !slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }) {
		failf("the error is %q, want %q", fmt.Sprint(err), causes)
	}
	e, ok := errors.AsType[*rma.Error](err)
	if !ok || e.Op == "" {
		failf("%#v is not an *rma.Error that names its call", err)
	}
	return e
}

// mentions checks that err's text holds each of parts, in any letter case.
func mentions(err error, parts ...any) {
	for _, part := range parts {
		if !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(fmt.Sprint(part))) {
			failf("%q does not mention %v", err.Error(), part)
		}
	}
}

// calls holds the errors of several calls by name.
type calls map[string]error

// refused checks all of them.
func (c calls) refused(causes ...error) {
	var all []error
	for name, err := range c {
		all = append(all, catch(func() { label(name, func() { _ = refused(err, causes...) }) }))
	}
	rethrow(errors.Join(all...))
}

// until polls an event that the library offers no way to wait for.
func until(happened func() bool) {
	for !happened() {
		runtime.Gosched()
	}
}

var forever = context.Background()

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(forever)
	cancel()
	return ctx
}

// finish waits for the request that a call returned.
func finish(req *rma.Request, err error) { must(got(req, err).Wait(forever)) }
