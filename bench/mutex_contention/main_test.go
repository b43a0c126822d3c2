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
		"-speed 3":            "-speed",
		"-ranks 2 4":          `argument "4"`,
	})
}

func TestFormats(t *testing.T) {
	rows := []row{{
		Transport: "shm", Quantum: time.Millisecond, Mutexes: 1, Config: contend.Config{Goroutines: 3},
		Result: contend.Result{Locks: []int64{1000, 3000}, Elapsed: 2 * time.Second, P50: 40, P99: 1500, Worst: 2 * time.Millisecond},
	}}
	for format, want := range map[string]string{
		"table": "Quantum(1ms) 2 2k 40 ns 1.50 µs 2 ms 0.33 25 75",
		"bench": "BenchmarkMutex/lock=bytes/ranks=2/quantum=1ms/goroutines=3 4000 500000 ns/op 0.3333 share 2000 locks/s 40 p50-ns 1500 p99-ns 2000000 worst-ns",
		"csv":   "Quantum(1ms),2,shm,1,3,0,0,4000,2000000000,2000.0,40,1500,2000000,0.3333,25.000 75.000",
		"json":  `"Locks":[1000,3000],"Elapsed":2000000000`,
	} {
		var out strings.Builder
		if err := formats[format](&out, rows); err != nil || !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("%s: %v\n%s\nwant %s", format, err, &out, want)
		}
	}
}

func TestSweepWithPlot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mutex.png")
	table, progress := harnesstest.Run(t, run, "-ranks", "1, 3", "-duration", "20ms", "-plot", path)
	if strings.Count(table, " default ") != 2 || strings.Count(table, "Quantum(1ms)") != 2 || !strings.Contains(table, "Counter checked") {
		t.Errorf("table:\n%s", table)
	}
	if !strings.Contains(progress, "[4/4] ranks=3") {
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
	out, err := harness.Job{Ranks: 3, Args: []string{"-duration", "10ms", "-format", "bench"}}.Output(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	harnesstest.Lines(t, out, "Mutex/lock=bytes/ranks=3", "Mutex/lock=bytes/ranks=3/quantum=1ms")

	_, err = harness.Job{Ranks: 2, Args: []string{"-ranks", "4"}}.Output(t.Context())
	if err == nil || !strings.Contains(err.Error(), "the launcher started 2 ranks") {
		t.Errorf("-ranks against the launcher: %v", err)
	}
}
