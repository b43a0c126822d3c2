//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/test/jobtest"
)

// A program is a job, and how it must end. Unless it fails, some rank must get through it and none may panic.
type program struct {
	ranks     int
	body      func(*comm.Comm) error
	only      string // a transport, or "" for both
	env       []string
	keepGoing bool
	fails     bool
	prints    string // on standard error
}

var groups = map[string]map[string]program{"mistakes": mistakes, "deadlocks": deadlocks, "blame": blame, "copies": copies, "handovers": handovers, "moves": moves, "solver": solver}

func TestMain(m *testing.M) {
	jobtest.Main(m, map[string]func(){"program": func() {
		time.AfterFunc(time.Minute, func() { log.Panic("the rank hangs") })
		comm.Main(func(c *comm.Comm) error {
			err := groups[os.Args[1]][os.Args[2]].body(c)
			if err == nil {
				fmt.Println("through")
			}
			return err
		})
	}})
}

// TestPrograms runs many jobs at a time, as they mostly wait.
func TestPrograms(t *testing.T) {
	var jobs sync.WaitGroup
	room := make(chan struct{}, 12)
	for group, programs := range groups {
		for name, p := range programs {
			for _, transport := range []string{"shm", "tcp"} {
				if p.only != "" && p.only != transport {
					continue
				}
				job := jobtest.Job{Program: "program", Ranks: p.ranks, Args: []string{group, name}, KeepGoing: p.keepGoing}
				job.Env = append([]string{"RMA_TRANSPORT=" + transport}, p.env...)
				jobs.Go(func() {
					room <- struct{}{}
					defer func() { <-room }()
					t.Run(group+"/"+name+"/"+transport, func(t *testing.T) { p.judge(t, job.Run(t)) })
				})
			}
		}
	}
	jobs.Wait()
}

func (p program) judge(t *testing.T, r jobtest.Result) {
	ended := p.fails == (r.Status != 0) || p.keepGoing && !p.fails
	through := p.fails || strings.Contains(r.Stdout, "through")
	if !ended || !through || !strings.Contains(r.Stderr, p.prints) || strings.Contains(r.Stderr, wrong) || strings.Contains(r.Stderr, "hangs") {
		t.Errorf("status %d; want %q on standard error\n%s%s", r.Status, p.prints, r.Stdout, r.Stderr)
	}
}

const wrong = "WRONG: "

var forever = context.Background()

func expect(ok bool, format string, args ...any) {
	if !ok {
		log.Panicf(wrong+format, args...)
	}
}

func check(errs ...error) { expect(errors.Join(errs...) == nil, "%v", errors.Join(errs...)) }

func must[T any](v T, err error) T {
	check(err)
	return v
}

func errOf[T any](_ T, err error) error { return err }

// is expects an error with a cause, whose text has some words.
func is(err, cause error, words ...string) {
	expect(errors.Is(err, cause), "got %v, want %v", err, cause)
	for _, word := range words {
		expect(strings.Contains(err.Error(), word), "%q lacks %q", err, word)
	}
}
