package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/onesided/onesided/bench/internal/result"
)

// An entry is one contender's results for one workload.
type entry struct {
	*contender
	probe
	runs    []result.Line
	dropped bool // too slow in the first run to be run again
}

func (e *entry) values(unit string) (values []float64) {
	for _, l := range e.runs {
		if v, ok := l.Get(unit); ok {
			values = append(values, v)
		}
	}
	return values
}

func (e *entry) median(unit string) (float64, bool) {
	if values := e.values(unit); len(values) > 0 {
		return result.Median(values), true
	}
	return 0, false
}

func (e *entry) time() float64 {
	ns, _ := e.median(result.Time)
	return ns
}

// fair is false for a mutex that let some ranks run much more often than others.
func (e *entry) fair() bool {
	share, ok := e.median(result.Share)
	return !ok || share >= fairShare
}

// A match is a row and its entries. Rows that need the same measurement share its entry.
type match struct {
	row
	us    *entry
	peers []*entry
}

// ranked returns the peers that have results, fastest first.
func (m match) ranked() []*entry {
	peers := slices.DeleteFunc(slices.Clone(m.peers), func(e *entry) bool { return len(e.runs) == 0 })
	slices.SortStableFunc(peers, func(a, b *entry) int { return cmp.Compare(a.time(), b.time()) })
	return peers
}

// best returns the first of the ranked peers that was fair and is still in the running, or failing
// that the first that comes nearest. It returns nil if there are none.
func best(ranked []*entry) *entry {
	for _, wanted := range []func(*entry) bool{
		func(e *entry) bool { return !e.dropped && e.fair() },
		func(e *entry) bool { return !e.dropped },
		(*entry).fair,
		func(*entry) bool { return true },
	} {
		if i := slices.IndexFunc(ranked, wanted); i >= 0 {
			return ranked[i]
		}
	}
	return nil
}

// bestOf is the best of one library's builds.
func (m match) bestOf(library string) *entry {
	return best(slices.DeleteFunc(m.ranked(), func(e *entry) bool { return e.library != library }))
}

// finalists returns the peers that could still turn out the fastest. Sweeps are only plotted, and
// need each library's best.
func (m match) finalists() (kept []*entry) {
	if m.bytes > 0 {
		for _, library := range m.against {
			kept = append(kept, m.bestOf(library))
		}
		return kept
	}
	ranked := m.ranked()
	leader := best(ranked)
	for place, e := range ranked {
		if e == leader || place < 2 && e.time() <= 3*leader.time() || place == 2 && e.time() <= 1.25*leader.time() {
			kept = append(kept, e)
		}
	}
	return kept
}

// A turn is one job on one contender.
type turn struct {
	*contender
	job
}

// A failure is a turn that went wrong.
type failure struct {
	turn
	err error
}

// firstLine leaves out the pages that a crashed launcher prints.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// A comparison is the chosen rows and all that has been measured for them.
type comparison struct {
	matches  []match
	entries  []*entry // in the order in which they run
	peers    []*contender
	failures []failure
}

func newComparison(rows []row, us *contender, peers []*contender) *comparison {
	c := new(comparison)
	for _, r := range rows {
		if r.target == 0 && !slices.ContainsFunc(peers, func(p *contender) bool { return slices.Contains(r.against, p.library) }) {
			continue // there is nothing to say about it
		}
		m := match{row: r, us: c.entry(us, r.ours)}
		for _, peer := range peers {
			if slices.Contains(r.against, peer.library) {
				m.peers = append(m.peers, c.entry(peer, r.theirs))
				if !slices.Contains(c.peers, peer) {
					c.peers = append(c.peers, peer)
				}
			}
		}
		c.matches = append(c.matches, m)
	}
	return c
}

func (c *comparison) entry(who *contender, p probe) *entry {
	i := slices.IndexFunc(c.entries, func(e *entry) bool { return e.contender == who && e.probe == p })
	if i < 0 {
		i, c.entries = len(c.entries), append(c.entries, &entry{contender: who, probe: p})
	}
	return c.entries[i]
}

// measure runs every job once before it runs any again, so that a change in the machine's speed
// reaches all contenders. With narrow, the runs after the first leave out hopeless peers.
func (c *comparison) measure(ctx context.Context, runs int, narrow bool, progress io.Writer) error {
	start := time.Now()
	for run := 1; run <= runs; run++ {
		turns, entries := c.schedule()
		for i, t := range turns {
			fmt.Fprintf(progress, "%6v  run %d/%d, job %d/%d: %s: %v\n", time.Since(start).Round(time.Second), run, runs, i+1, len(turns), t.name, t.job)
			err := t.take(ctx, entries[t])
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil {
				fmt.Fprintf(progress, "        failed: %s\n", firstLine(err))
				c.failures = append(c.failures, failure{t, err})
			}
		}
		if run == 1 && narrow {
			c.narrow()
		}
	}
	return nil
}

func (c *comparison) schedule() (turns []turn, entries map[turn][]*entry) {
	entries = make(map[turn][]*entry)
	for _, e := range c.entries {
		if t := (turn{e.contender, e.job}); !e.dropped {
			if entries[t] == nil {
				turns = append(turns, t)
			}
			entries[t] = append(entries[t], e)
		}
	}
	return turns, entries
}

func (t turn) take(ctx context.Context, entries []*entry) error {
	var names []string
	for _, e := range entries {
		names = append(names, e.probe.name)
	}
	lines, err := t.run(ctx, t.job, names)
	for _, e := range entries {
		if i := find(lines, e.probe.name); i >= 0 {
			e.runs = append(e.runs, lines[i])
		} else if err == nil {
			err = fmt.Errorf("no result for %s", e.probe.name)
		}
	}
	return err
}

func (c *comparison) narrow() {
	var kept []*entry
	for _, m := range c.matches {
		kept = append(append(kept, m.us), m.finalists()...)
	}
	for _, e := range c.entries {
		e.dropped = !slices.Contains(kept, e)
	}
}

// broken returns an error if one of our jobs failed, or if a peer gave no result at all.
func (c *comparison) broken() error {
	var errs []error
	for _, f := range c.failures {
		if f.library == onesided {
			errs = append(errs, fmt.Errorf("%s failed on %v: %w", f.name, f.job, f.err))
		}
	}
	for _, peer := range c.peers {
		if !slices.ContainsFunc(c.entries, func(e *entry) bool { return e.contender == peer && len(e.runs) > 0 }) {
			errs = append(errs, fmt.Errorf("%s gave no result; leave it out of -peers", peer.name))
			if i := slices.IndexFunc(c.failures, func(f failure) bool { return f.contender == peer }); i >= 0 {
				errs = append(errs, c.failures[i].err)
			}
		}
	}
	return errors.Join(errs...)
}
