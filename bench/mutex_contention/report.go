package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/onesided/onesided/bench/internal/chart"
	"github.com/onesided/onesided/bench/internal/contend"
	"github.com/onesided/onesided/bench/internal/result"
)

// A row is one run and its result.
type row struct {
	Transport string        // from the first rank to the last
	Quantum   time.Duration // 0 under the default policy
	Mutexes   int
	contend.Config
	contend.Result
}

func (r row) policy() string {
	if r.Quantum == 0 {
		return "default"
	}
	return fmt.Sprintf("Quantum(%v)", r.Quantum)
}

// name is the C peer's name for the same work, followed by whatever differs from it.
func (r row) name() string {
	name := fmt.Sprintf("Mutex/lock=bytes/ranks=%d", len(r.Locks))
	for _, part := range []struct {
		differs bool
		text    string
	}{
		{r.Quantum != 0, "quantum=" + r.Quantum.String()},
		{r.Mutexes != 1, fmt.Sprint("mutexes=", r.Mutexes)},
		{r.Goroutines != 1, fmt.Sprint("goroutines=", r.Goroutines)},
		{r.Hold != 0, "hold=" + r.Hold.String()},
		{r.Think != 0, "think=" + r.Think.String()},
	} {
		if part.differs {
			name += "/" + part.text
		}
	}
	return name
}

// byRank writes each rank's percentage of all locks.
func (r row) byRank(decimals int) string {
	total := float64(r.Total())
	parts := make([]string, len(r.Locks))
	for rank, n := range r.Locks {
		parts[rank] = fmt.Sprintf("%.*f", decimals, 100*float64(n)/total)
	}
	return strings.Join(parts, " ")
}

var formats = map[string]func(io.Writer, []row) error{
	"table": writeTable, "bench": writeBench, "csv": writeCSV, "json": writeJSON,
}

func writeTable(out io.Writer, rows []row) error {
	short := func(d time.Duration) string { return result.Nanoseconds(float64(d)) }
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	last := rows[len(rows)-1]
	fmt.Fprintf(table, "transport %s, mutexes %d, goroutines per rank %d, hold %v, think %v\n\n",
		last.Transport, last.Mutexes, last.Goroutines, last.Hold, last.Think)
	fmt.Fprint(table, "policy\tranks\tlocks/s\tp50 wait\tp99 wait\tworst wait\tshare\t  % of locks by rank\n")
	var total int64
	for _, r := range rows {
		decimals := 0
		if len(r.Locks) > 16 {
			decimals = 1
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\t%s\t%.2f\t  %s\n", r.policy(), len(r.Locks), result.Count(r.Rate()),
			short(r.P50), short(r.P99), short(r.Worst), r.Share(), r.byRank(decimals))
		total += r.Total()
	}
	fmt.Fprintf(table, "\nshare: the least-served rank's locks over the most-served one's.\nCounter checked: none of %d increments was lost.\n", total)
	return table.Flush()
}

func writeBench(out io.Writer, rows []row) error {
	for _, r := range rows {
		if _, err := fmt.Fprintln(out, r.Line(r.name())); err != nil {
			return err
		}
	}
	return nil
}

func writeCSV(out io.Writer, rows []row) error {
	records := [][]string{{
		"policy", "ranks", "transport", "mutexes", "goroutines", "hold_ns", "think_ns", "locks", "elapsed_ns",
		"locks_per_second", "p50_ns", "p99_ns", "worst_ns", "share", "percent_by_rank",
	}}
	for _, r := range rows {
		figures := fmt.Sprintf("%d %s %d %d %d %d %d %d %.1f %d %d %d %.4f", len(r.Locks), r.Transport, r.Mutexes, r.Goroutines,
			r.Hold, r.Think, r.Total(), r.Elapsed, r.Rate(), r.P50, r.P99, r.Worst, r.Share())
		records = append(records, slices.Concat([]string{r.policy()}, strings.Split(figures, " "), []string{r.byRank(3)}))
	}
	return csv.NewWriter(out).WriteAll(records)
}

// writeJSON writes one object a line, with times in nanoseconds.
func writeJSON(out io.Writer, rows []row) error {
	for _, r := range rows {
		if err := json.NewEncoder(out).Encode(struct {
			Policy string
			row
			LocksPerSecond, Share float64
		}{r.policy(), r, r.Rate(), r.Share()}); err != nil {
			return err
		}
	}
	return nil
}

func plot(path string, rows []row) error {
	throughput, wait := chart.MutexPanels()
	worst := &chart.Panel{Title: "Worst wait (lower is better)", X: wait.X, Y: wait.Y}
	share := &chart.Panel{Title: "Share of the least-served rank (1 is fair)", X: wait.X, Y: chart.Axis{Title: "share"}, Fraction: true}
	for _, r := range rows {
		worst.Add(r.policy(), float64(len(r.Locks)), float64(r.Worst))
		share.Add(r.policy(), float64(len(r.Locks)), r.Share())
		throughput.Add(r.policy(), float64(len(r.Locks)), r.Rate())
		wait.Add(r.policy(), float64(len(r.Locks)), float64(r.P99))
	}
	return chart.Save(path, throughput, wait, share, worst)
}
