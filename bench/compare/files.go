package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/onesided/onesided/bench/internal/chart"
	"github.com/onesided/onesided/bench/internal/result"
)

// save writes the report, the plots that have points, and each contender's lines for benchstat.
func (c *comparison) save(dir, report string) error {
	files := map[string]string{"table.md": report}
	for _, e := range c.entries {
		for _, line := range e.runs {
			files[fmt.Sprintf("%s.%s.txt", e.contender.name, e.link)] += line.String() + "\n"
		}
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			return err
		}
	}
	latency := func(_, ns float64) float64 { return ns }
	bandwidth := func(bytes, ns float64) float64 { return bytes / ns * 1e9 }
	lines := func(panels []*chart.Panel) func(string) error {
		return func(path string) error { return chart.Save(path, panels...) }
	}
	for name, save := range map[string]func(string) error{
		"latency.png":   lines(c.bySize(chart.Axis{Title: "time", Format: result.Nanoseconds}, latency)),
		"bandwidth.png": lines(c.bySize(chart.Axis{Title: "bytes/s", Format: result.Count}, bandwidth)),
		"mutex.png":     lines(c.byRanks()),
		"ratios.png":    c.byWorkload().Save,
	} {
		err := save(filepath.Join(dir, name))
		if errors.Is(err, chart.ErrEmpty) { // an older plot would contradict the table
			err = os.Remove(filepath.Join(dir, name))
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

// plotted returns our entry and each library's best, if they have results.
func (m match) plotted() []*entry {
	entries := []*entry{m.us}
	for _, library := range m.against {
		entries = append(entries, m.bestOf(library))
	}
	return slices.DeleteFunc(entries, func(e *entry) bool { return e == nil || len(e.runs) == 0 })
}

func legend(e *entry) string {
	switch {
	case e.library != onesided:
		return e.library + " (best build)"
	case e.variant == "quantum":
		return onesided + ", Quantum(1ms)"
	}
	return onesided
}

var linkTitles = map[string]string{"shm": "shared memory, allocated window", "tcp": "TCP on loopback, created window"}

func (c *comparison) bySize(y chart.Axis, value func(bytes, ns float64) float64) (panels []*chart.Panel) {
	for _, m := range c.matches {
		if m.bytes == 0 {
			continue
		}
		title := m.op + " and flush: " + linkTitles[m.ours.link]
		i := slices.IndexFunc(panels, func(p *chart.Panel) bool { return p.Title == title })
		if i < 0 {
			i, panels = len(panels), append(panels, &chart.Panel{Title: title, X: chart.Axis{Title: "size", Format: result.Bytes}, Y: y})
		}
		for _, e := range m.plotted() {
			panels[i].Add(legend(e), float64(m.bytes), value(float64(m.bytes), e.time()))
		}
	}
	return panels
}

func (c *comparison) byRanks() []*chart.Panel {
	throughput, wait := chart.MutexPanels()
	var drawn []*entry
	for _, m := range c.matches {
		if m.theirs.program != "mutex" || m.theirs.link != "shm" {
			continue
		}
		for _, e := range m.plotted() {
			if !slices.Contains(drawn, e) {
				drawn = append(drawn, e)
				p99, _ := e.median(result.P99)
				throughput.Add(legend(e), float64(e.ranks), 1e9/e.time())
				wait.Add(legend(e), float64(e.ranks), p99)
			}
		}
	}
	return []*chart.Panel{throughput, wait}
}

func (c *comparison) byWorkload() *chart.Ratios {
	dots := &chart.Ratios{Title: "the fastest MPI's time over onesided's"}
	for _, m := range c.matches {
		if r, ok := m.ratio(); ok && m.ours.program == "load" {
			dots.Add(m.ours.title(), path.Base(m.id), r)
		}
	}
	return dots
}
