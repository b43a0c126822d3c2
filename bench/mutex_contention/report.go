package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/onesided/onesided/bench/internal/chart"
	"github.com/onesided/onesided/bench/internal/contend"
	"github.com/onesided/onesided/bench/internal/result"
)

// A row is what is run, and the median result.
type row struct {
	Policy                  string
	Ranks, Mutexes, Repeats int
	Transport               string        // from the first rank to the last
	Quantum                 time.Duration // 0 under the other policies
	contend.Config
	contend.Result
	Spread float64 // half the range of the runs' rates, over the median
}

// fairShare is the least share of a row that is not marked.
const fairShare = 0.8

func (r row) policy() string {
	if r.Quantum == 0 {
		return r.Policy
	}
	return fmt.Sprintf("Quantum(%v)", r.Quantum)
}

// A column has one name in CSV, in JSON and in benchmark lines.
type column struct {
	name, value string
	isText      bool
	usual       bool // a benchmark's name leaves it out
}

func number[N int | int64 | time.Duration](name string, n N, usual bool) column {
	return column{name: name, value: strconv.FormatInt(int64(n), 10), usual: usual}
}

func (r row) settings() []column {
	return []column{
		{"policy", r.policy(), true, false}, number("ranks", r.Ranks, false), {"transport", r.Transport, true, true},
		number("mutexes", r.Mutexes, r.Mutexes == 1), number("goroutines", r.Goroutines, r.Goroutines == 1),
		number("hold_ns", r.Hold, r.Hold == 0), number("think_ns", r.Think, r.Think == 0),
		{"workload", r.Workload, true, r.Workload == contend.Counter},
	}
}

func (r row) figures() []result.Metric {
	var figures []result.Metric
	add := func(name string, v float64) {
		figures = append(figures, result.Metric{Value: math.Round(v*1e4) / 1e4, Unit: name})
	}
	add("locks", float64(r.Total()))
	add("elapsed_ns", float64(r.Elapsed))
	add("locks_per_second", math.Round(r.Rate()*10)/10)
	add("p50_ns", float64(r.P50))
	add(result.P99, float64(r.P99))
	add("worst_ns", float64(r.Worst))
	add(result.Share, r.Share())
	add("home_p99_ns", float64(r.HomeP99))
	add("others_p99_ns", float64(r.OthersP99))
	add("repeats", float64(r.Repeats))
	add("spread", r.Spread)
	return figures
}

func (r row) columns() []column {
	all := r.settings()
	for _, f := range r.figures() {
		all = append(all, column{name: f.Unit, value: strconv.FormatFloat(f.Value, 'f', -1, 64)})
	}
	return append(all, column{name: "percent_by_rank", value: r.byRank(3), isText: true})
}

// name has the settings that are not the usual ones.
func (r row) name(withTransport bool) string {
	name := "Mutex"
	for _, c := range r.settings() {
		if !c.usual || withTransport && c.name == "transport" {
			name += "/" + c.name + "=" + c.value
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
	rowsPart: func(out io.Writer, rows []row) error { return json.NewEncoder(out).Encode(rows[0]) },
}

// describeMachine comes before the runs, which add to the load.
func describeMachine() string {
	text := fmt.Sprintf("cores %d", runtime.NumCPU())
	if load, _ := os.ReadFile("/proc/loadavg"); len(load) > 0 { // only Linux has it
		text += ", load " + strings.Fields(string(load))[0]
	}
	return text
}

var explanations = map[string]string{
	"default": "hands the mutex to the next waiting rank at every Unlock",
	"quantum": "lets a rank lock again for that long before it hands over",
	"spin":    "a baseline: compare-and-swap on a window until it succeeds, in no order",
	"mpix":    "a baseline: MPIX_Mutex's algorithm, on window locks and messages",
}

func writeTable(out io.Writer, rows []row) error {
	short := func(d time.Duration) string {
		if d == 0 {
			return "-"
		}
		return result.Nanoseconds(float64(d))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	var notes []string
	note := func(text string) {
		if !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	last, checked, marked := "", false, false
	for _, r := range rows {
		if heading := fmt.Sprintf("workload %s, transport %s, mutexes %d, goroutines per rank %d, hold %v, think %v, median of %d",
			r.Workload, r.Transport, r.Mutexes, r.Goroutines, r.Hold, r.Think, r.Repeats); heading != last {
			fmt.Fprintf(table, "\n%s\n\npolicy\tranks\tlocks/s\tspread\tp50 wait\tp99 at home\tp99 of others\tworst wait\tshare\t  %% of locks by rank\n", heading)
			last = heading
		}
		rate := result.Count(r.Rate())
		if r.Share() < fairShare {
			rate, marked = "unfair ("+rate+")", true
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t±%.0f%%\t%s\t%s\t%s\t%s\t%.2f\t  %s\n", r.policy(), r.Ranks, rate, 100*r.Spread,
			short(r.P50), short(r.HomeP99), short(r.OthersP99), short(r.Worst), math.Floor(100*r.Share())/100, r.byRank(min(r.Ranks/17, 1)))
		note(r.policy() + ": " + explanations[r.Policy] + ".")
		checked = checked || r.Workload != contend.Empty
	}
	if note("share: the least-served rank's locks over the most-served one's. spread: half the range of the runs' rates."); marked {
		note(fmt.Sprintf("unfair: the share is below %v, so that rate comes from leaving some ranks out.", fairShare))
	}
	if checked {
		note("Counter checked: no increment was lost.")
	}
	fmt.Fprintf(table, "\n%s\n", strings.Join(notes, "\n"))
	return table.Flush()
}

func hasTransports(rows []row) bool {
	return slices.ContainsFunc(rows, func(r row) bool { return r.Transport != rows[0].Transport })
}

func writeBench(out io.Writer, rows []row) error {
	for _, r := range rows {
		line := result.Timed(r.name(hasTransports(rows)), r.Total(), r.Elapsed)
		line.Metrics = append(line.Metrics, r.figures()...)
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
	return nil
}

func writeCSV(out io.Writer, rows []row) error {
	records := make([][]string, 1+len(rows))
	for i, r := range rows {
		for _, c := range r.columns() {
			if records[i+1] = append(records[i+1], c.value); i == 0 {
				records[0] = append(records[0], c.name)
			}
		}
	}
	return csv.NewWriter(out).WriteAll(records)
}

// writeJSON writes one object a line.
func writeJSON(out io.Writer, rows []row) error {
	for _, r := range rows {
		object := map[string]json.RawMessage{}
		for _, c := range r.columns() {
			if object[c.name] = json.RawMessage(c.value); c.isText {
				object[c.name], _ = json.Marshal(c.value) // a string cannot fail
			}
		}
		if err := json.NewEncoder(out).Encode(object); err != nil {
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
		series, ranks := r.policy(), float64(r.Ranks)
		for i, c := range r.settings()[2:] { // after the policy and the ranks
			if slices.ContainsFunc(rows, func(other row) bool { return other.settings()[2+i] != c }) {
				series += " " + c.name + "=" + c.value
			}
		}
		worst.Add(series, ranks, float64(r.Worst))
		share.Add(series, ranks, r.Share())
		throughput.Add(series, ranks, r.Rate())
		wait.Add(series, ranks, float64(r.P99))
	}
	return chart.Save(path, throughput, wait, share, worst)
}
