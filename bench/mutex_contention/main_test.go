package main

import (
	"encoding/csv"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onesided/onesided/bench/internal/contend"
	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/harness/harnesstest"
	"github.com/onesided/onesided/bench/internal/result"
)

func TestMain(m *testing.M) { harnesstest.Main(m, main) }

func TestBadFlags(t *testing.T) {
	harnesstest.Refuses(t, run, map[string]string{
		"-ranks 0":            "from 1 to 1024",
		"-ranks 2,,4":         "-ranks",
		"-ranks 99999":        "from 1 to 1024",
		"-mutexes -1":         "-mutexes",
		"-goroutines many":    "-goroutines",
		"-hold 5":             "with a unit",
		"-think -1s":          "-think",
		"-duration 0s":        "from 1ms",
		"-policy fastest":     "default, quantum",
		"-quantum 0s":         "-quantum",
		"-format xml":         "table, bench, csv",
		"-transport udp":      "shm, tcp, ib",
		"-plot a.txt":         ".png, .svg or .pdf",
		"-plot no/such/a.png": "no folder no/such",
		"-plot /proc/a.png":   "cannot write to /proc",
		"-workload hard":      "counter, empty",
		"-repeat 0":           "-repeat",
		"-speed 3":            "-speed",
		"-ranks 2 4":          `argument "4"`,
	})
}

func TestFormats(t *testing.T) {
	rows := []row{{
		Policy: "quantum", Ranks: 2, Transport: "shm", Quantum: time.Millisecond, Mutexes: 1, Repeats: 3, Spread: 0.1,
		Config: contend.Config{Workload: contend.Counter, Goroutines: 3},
		Result: contend.Result{Locks: []int64{1000, 3000}, Elapsed: 2 * time.Second, P50: 40, P99: 1500, HomeP99: 900, OthersP99: 1600, Worst: 2 * time.Millisecond},
	}}
	for format, want := range map[string]string{
		"table": "Quantum(1ms) 2 unfair (2k) ±10% 40 ns 900 ns 1.60 µs 2 ms 0.33 25 75",
		"bench": "BenchmarkMutex/policy=Quantum(1ms)/ranks=2/goroutines=3 4000 500000 ns/op 4000 locks 2000000000 elapsed_ns 2000 locks_per_second",
		"csv":   "Quantum(1ms),2,shm,1,3,0,0,counter,4000,2000000000,2000,40,1500,2000000,0.3333,900,1600,3,0.1,25.000 75.000",
		"json":  `"locks":4000,"locks_per_second":2000,`,
	} {
		var out strings.Builder
		if err := formats[format](&out, rows); err != nil || !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("%s: %v\n%s\nwant %s", format, err, &out, want)
		}
		for _, figure := range rows[0].figures() {
			if format != "table" && !strings.Contains(out.String(), figure.Unit) {
				t.Errorf("%s lacks %s", format, figure.Unit)
			}
		}
	}
}

func TestEveryWorkloadUnderEveryPolicy(t *testing.T) {
	args := strings.Fields("-workload counter,empty,read-mostly,keys -keys 20 -goroutines 2 -hold 0s,1us -duration 3ms -repeat 1 -format bench")
	out, err := harness.Job{Ranks: 3, Args: args}.Output(t.Context())
	if lines := result.Parse(out); err != nil || len(lines) != 4*2*4 {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestSweepWithPlot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mutex.png")
	table, progress := harnesstest.Run(t, run, "-ranks", "1, 3", "-duration", "10ms", "-policy", "default,quantum", "-plot", path)
	if strings.Count(table, " default ") != 2 || strings.Count(table, "Quantum(1ms) ") != 2 || !strings.HasPrefix(table, "cores ") || !strings.Contains(table, "Counter checked") {
		t.Errorf("table:\n%s", table)
	}
	if !strings.Contains(progress, "[4/4] Mutex/policy=Quantum(1ms)/ranks=3") {
		t.Errorf("progress:\n%s", progress)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := png.Decode(file); err != nil {
		t.Error(err)
	}
}

func TestEveryFlagReachesTheRanks(t *testing.T) {
	out, progress := harnesstest.Run(t, run, strings.Fields(
		"-ranks 3 -mutexes 5 -goroutines 2 -hold 2us -think 3us -duration 20ms -policy Quantum -quantum 2ms -transport TCP -format csv -quiet")...)
	records, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	if err != nil || len(records) != 2 || strings.Join(records[1][:7], " ") != "Quantum(2ms) 3 tcp 5 2 2000 3000" || progress != "" {
		t.Errorf("%v\n%s%s", err, out, progress)
	}
}

func TestUnderALauncher(t *testing.T) {
	out, err := harness.Job{Ranks: 3, Args: []string{"-duration", "10ms", "-policy", "default,quantum", "-format", "bench"}}.Output(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	harnesstest.Lines(t, out, "Mutex/policy=default/ranks=3", "Mutex/policy=Quantum(1ms)/ranks=3")

	_, err = harness.Job{Ranks: 2, Args: []string{"-ranks", "4"}}.Output(t.Context())
	if err == nil || !strings.Contains(err.Error(), "the launcher started 2 ranks") {
		t.Errorf("-ranks against the launcher: %v", err)
	}
}
