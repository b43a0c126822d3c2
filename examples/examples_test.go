package examples_test

import (
	"context"
	"fmt"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestExamples runs every example as processes: with no launcher, and under rmarun on each transport.
func TestExamples(t *testing.T) {
	bin := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", bin, "../cmd/rmarun", "./...").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	mains, err := filepath.Glob("*/main.go")
	if err != nil || len(mains) == 0 {
		t.Fatalf("found no examples: %v", err)
	}
	for _, main := range mains {
		name := filepath.Dir(main)
		if name == "empi" { // another module, which test/cluster runs
			continue
		}
		t.Run(name+"/alone", func(t *testing.T) { run(t, name, 1, "", filepath.Join(bin, name)) })
		for _, transport := range []string{"shm", "tcp"} {
			for _, ranks := range []int{2, 5} {
				argv := []string{filepath.Join(bin, "rmarun"), "-n", strconv.Itoa(ranks)}
				if name == "workqueue" || name == "service" {
					argv = append(argv, "-keep-going")
				}
				t.Run(fmt.Sprintf("%s/%s/%d", name, transport, ranks), func(t *testing.T) {
					run(t, name, ranks, transport, append(argv, filepath.Join(bin, name))...)
				})
			}
		}
	}
}

func run(t *testing.T, name string, ranks int, transport string, argv ...string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.WaitDelay = t.TempDir(), time.Second
	cmd.Env = append(cmd.Environ(), "RMA_TRANSPORT="+transport, "RMA_IFACE=lo")
	out, err := cmd.CombinedOutput()
	if err != nil || len(regexp.MustCompile(`(?m)^ok: `).FindAll(out, -1)) != 1 {
		t.Fatalf("want success and one ok line; error: %v\n%s", err, out)
	}
	switch {
	case name == "heat":
		f, err := os.Open(filepath.Join(cmd.Dir, "heat.png"))
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		if _, err := png.Decode(f); err != nil {
			t.Error(err)
		}
	case name == "service" && ranks == 5 && !strings.Contains(string(out), "2 of 5 ranks lost"):
		t.Errorf("want a home and a leader to be lost:\n%s", out)
	case name == "workqueue" && ranks > 1:
		for _, want := range []string{
			fmt.Sprintf("rank %d died holding the mutex", ranks-1),
			fmt.Sprintf("by %d of %d ranks", ranks-1, ranks),
		} {
			if strings.Count(string(out), want) != 1 {
				t.Errorf("want %q once in:\n%s", want, out)
			}
		}
	}
}
