package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/onesided/onesided/bench/internal/result"
)

// ratio is the best peer's median time over ours.
func (m match) ratio() (float64, bool) {
	peer := best(m.ranked())
	if peer == nil || len(m.us.runs) == 0 {
		return 0, false
	}
	return peer.time() / m.us.time(), true
}

const reached = "reached"

func (m match) verdict() string {
	ratio, ok := m.ratio()
	switch {
	case m.target == 0:
		return ""
	case !ok:
		return "not measured"
	case !m.us.fair():
		return "**unfair**"
	case ratio < m.target:
		return "**missed**"
	}
	return reached
}

// score counts the targets, and those that were reached.
func (c *comparison) score() (won, targets int) {
	for _, m := range c.matches {
		if m.target > 0 {
			targets++
		}
		if m.verdict() == reached {
			won++
		}
	}
	return won, targets
}

// cell gives the median and the spread, and a mutex's share.
func (e *entry) cell(runs int) string {
	if e == nil || len(e.runs) == 0 {
		return "–"
	}
	text := result.Nanoseconds(e.time())
	if times := e.values(result.Time); len(times) > 1 {
		text += fmt.Sprintf(" ±%.0f%%", 100*(slices.Max(times)-slices.Min(times))/2/e.time())
	}
	if share, ok := e.median(result.Share); ok {
		text += fmt.Sprintf(", share %.2f", share)
	}
	if len(e.runs) < runs {
		text += fmt.Sprintf(" (%d of %d runs)", len(e.runs), runs)
	}
	return text
}

func (m match) cells(runs int) []string {
	peer := best(m.ranked())
	var allocs, name, ratio, target string
	if n, ok := m.us.median(result.Allocs); ok {
		allocs = fmt.Sprint(math.Round(100*n) / 100)
	}
	if peer != nil {
		name = peer.contender.name
	}
	if r, ok := m.ratio(); ok && m.theirs.variant != "etcd" { // it does other work
		ratio = ratioText(r)
	}
	if m.target > 0 {
		target = fmt.Sprint(m.target)
	}
	return []string{"`" + m.id + "`", m.us.cell(runs), allocs, peer.cell(runs), name, ratio, target, m.verdict()}
}

// ratioText rounds down, so that a near miss never reads as the target.
func ratioText(r float64) string {
	decimals := 2 - min(max(int(math.Log10(r)), 0), 2)
	scale := math.Pow10(decimals)
	return fmt.Sprintf("%.*f", decimals, math.Floor(r*scale+1e-9)/scale)
}

// table returns the results as Markdown. Sweeps are left to the plots unless withSweeps is set.
func (c *comparison) table(runs int, withSweeps bool) string {
	lines := [][]string{{"row", "onesided", "allocs", "fastest peer", "which", "ratio", "target", "verdict"}}
	for _, m := range c.matches {
		if m.bytes == 0 || withSweeps {
			lines = append(lines, m.cells(runs))
		}
	}
	won, targets := c.score()
	text := markdown(lines) + fmt.Sprintf("\nTargets reached: %d of %d.\n\n", won, targets) + c.means()
	for _, note := range c.notes() {
		text += "- " + note + "\n"
	}
	return text
}

// means returns a table of the geometric mean and the worst row of each job of bench/load, or "".
func (c *comparison) means() string {
	lines := [][]string{{"all ranks at once", "rows", "geometric mean", "worst row"}}
	var jobs []job
	ratios := map[job]map[string]float64{}
	for _, m := range c.matches {
		if r, ok := m.ratio(); ok && m.ours.program == "load" {
			if ratios[m.ours.job] == nil {
				jobs, ratios[m.ours.job] = append(jobs, m.ours.job), map[string]float64{}
			}
			ratios[m.ours.job][path.Base(m.id)] = r
		}
	}
	for _, j := range jobs {
		of, logs := ratios[j], 0.0
		for _, r := range of {
			logs += math.Log(r)
		}
		worst := slices.MinFunc(slices.Sorted(maps.Keys(of)), func(a, b string) int { return cmp.Compare(of[a], of[b]) })
		lines = append(lines, []string{
			j.title(), fmt.Sprint(len(of)),
			ratioText(math.Exp(logs / float64(len(of)))), fmt.Sprintf("`%s` %s", worst, ratioText(of[worst])),
		})
	}
	if jobs == nil {
		return ""
	}
	return markdown(lines) + "\n"
}

// markdown pads the cells, so that the table also reads well in a terminal.
func markdown(lines [][]string) string {
	rule := make([]string, len(lines[0]))
	for _, cells := range lines {
		for i, cell := range cells {
			rule[i] = strings.Repeat("-", max(len(rule[i]), utf8.RuneCountInString(cell)))
		}
	}
	var text strings.Builder
	for _, cells := range slices.Concat(lines[:1], [][]string{rule}, lines[1:]) {
		for i, cell := range cells {
			fmt.Fprintf(&text, "| %-*s ", len(rule[i]), cell)
		}
		text.WriteString("|\n")
	}
	return text.String()
}

func (c *comparison) notes() []string {
	notes := []string{"Times are medians, ± half the range of the runs. The ratio is the peer's time over ours: above 1, onesided is faster."}
	add := func(when bool, format string, args ...any) {
		if note := fmt.Sprintf(format, args...); when && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	for _, m := range c.matches {
		add(m.ours.variant == "allocmem", "`allocmem` is `Create` on `AllocMem`'s memory, and `create` is `Create` on a plain slice. Both face `MPI_Win_create`.")
		add(m.ours.link == "tcp" && m.theirs.variant == "create",
			"On TCP the peers use only `MPI_Win_create`, for the mutex too: Open MPI's allocated windows go through shared memory even then.")
		add(m.ours.program == "load" && len(m.against) == 1, "MPICH is left out where ranks outnumber the CPUs: it never yields, and does not finish.")
		add(m.ours.program != "load" && slices.Equal(m.against, []string{openMPI}), "MPICH is left out of single puts on TCP: its flush can take less than a round trip.")
		add(m.ours.program == "mutex", "A mutex's time is per lock, over all ranks. Its share is the least-served rank's locks over the most-served one's, and counts from %v.", fairShare)
		add(m.theirs.variant == "etcd", "etcd's lock is replicated and written to disk (here by one server on loopback). Ours is neither: it moves when its home fails, and ends with the job.")
	}
	for _, m := range c.matches {
		if ranked := m.ranked(); len(ranked) > 0 {
			first := ranked[0]
			add(!first.fair() && first != best(ranked), "`%s`: %s was faster but does not count, at %s.", m.id, first.contender.name, first.cell(0))
		}
	}
	for _, peer := range c.peers {
		var rows []string
		for _, m := range c.matches {
			if slices.ContainsFunc(m.peers, func(e *entry) bool { return e.contender == peer && len(e.runs) == 0 }) {
				rows = append(rows, "`"+m.id+"`")
			}
		}
		add(len(rows) > 0, "%s has no result for %s.", peer.name, strings.Join(rows, ", "))
	}
	for _, f := range c.failures {
		add(true, "%s failed on %v: %.120s", f.name, f.job, firstLine(f.err))
	}
	return notes
}
