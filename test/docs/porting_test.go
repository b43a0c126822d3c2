package docs

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// output runs a command, which must succeed, and returns its standard output.
func output(t *testing.T, argv ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", argv, err, out, &stderr)
	}
	return string(out)
}

// runGuideProgram builds the porting guide's first block in a language, runs it on four ranks, and
// checks that the guide quotes what it prints.
func runGuideProgram(t *testing.T, language string, compiler, launcher []string) {
	guide := readPage(t, root+"/docs/porting.md")
	program := filepath.Join(t.TempDir(), "tickets")
	source := program + "." + language
	if err := os.WriteFile(source, []byte(guide.blocks[language][0].text), 0o600); err != nil {
		t.Fatal(err)
	}
	output(t, append(compiler, "-o", program, source)...)
	got := strings.TrimSpace(output(t, append(launcher, "-n", "4", program)...))
	for _, l := range guide.prose {
		if strings.Contains(l.text, "both print `"+got+"`") {
			return
		}
	}
	t.Errorf("the guide does not say that the program prints %q", got)
}

func TestGuideProgramInGo(t *testing.T) {
	runGuideProgram(t, "go", []string{"go", "build"}, []string{"go", "run", module + "cmd/rmarun"})
}
