//go:build qemu

package arch

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/bootstrap/launch"
	"github.com/onesided/onesided/test/conformance"
	"github.com/onesided/onesided/test/jobtest"
)

const root = "../.."

// emulators holds, for each of Go's Linux targets, the command that runs its programs on amd64.
var emulators = map[string][]string{
	"amd64":    nil,
	"386":      nil,
	"arm":      {"qemu-arm-static"},
	"arm64":    {"qemu-aarch64-static"},
	"loong64":  {"qemu-loongarch64-static"},
	"mips":     {"qemu-mips-static"},
	"mipsle":   {"qemu-mipsel-static"},
	"mips64":   {"qemu-mips64-static"},
	"mips64le": {"qemu-mips64el-static"},
	"ppc64":    {"qemu-ppc64-static"},
	"ppc64le":  {"qemu-ppc64le-static"},
	"riscv64":  {"qemu-riscv64-static"},
	"s390x":    {"qemu-s390x-static"},
}

func TestMain(m *testing.M) {
	programs := map[string]func(){"suite": conformance.Main}
	for name, body := range narrowRoles {
		programs[name] = func() { comm.Main(body) }
	}
	jobtest.Main(m, programs)
}

// goTool runs the go command for a target, in the module's root.
func goTool(t *testing.T, goarch string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "GOARCH="+goarch)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("GOARCH=%s go %s: %v\n%s", goarch, strings.Join(args, " "), err, out)
	}
}

// A builder builds one program, once for each target.
type builder struct {
	dir  string
	verb []string // such as "build"
	pkg  string
}

// newSelf returns a builder of this test binary, whose programs are those of TestMain.
func newSelf(t *testing.T) builder {
	verb := []string{"test", "-c", "-vet=off", "-tags=qemu"}
	if testing.Short() {
		verb = append(verb, "-gcflags=./test/conformance=-l") // inlining doubles the suite's time to compile
	}
	return builder{t.TempDir(), verb, "./test/arch"}
}

// argv returns the command that runs the program as a target's.
func (b builder) argv(t *testing.T, goarch string) []string {
	t.Helper()
	program := filepath.Join(b.dir, goarch)
	if _, err := os.Stat(program); err != nil {
		goTool(t, goarch, slices.Concat(b.verb, []string{"-ldflags=-w", "-o", program, b.pkg})...)
	}
	return append(slices.Clone(emulators[goarch]), program)
}

// run runs a job with one rank for each of the targets, and returns its output. It must succeed.
func (b builder) run(t *testing.T, targets []string, transport string, j jobtest.Job) string {
	t.Helper()
	j.Ranks, j.Env = 1, []string{"RMA_TRANSPORT=" + transport}
	var stdout, stderr strings.Builder
	job := launch.Job{KeepGoing: j.KeepGoing, Stdout: &stdout, Stderr: &stderr}
	for _, goarch := range targets {
		group, err := j.Group()
		if err != nil {
			t.Fatal(err)
		}
		group.Argv = append(b.argv(t, goarch), j.Args...)
		job.Groups = append(job.Groups, group)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Minute)
	defer cancel()
	if status, err := job.Run(ctx); status != 0 || err != nil {
		t.Fatalf("%v on %s: status %d, %v\n%s%s", targets, transport, status, err, &stdout, &stderr)
	}
	return stdout.String()
}
