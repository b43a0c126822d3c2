//go:build cluster

package cluster

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/onesided/onesided/comm"
)

// self is the test binary. With the arguments "rank ROLE" it is a rank.
var self, _ = os.Executable()

// scratch is a folder that ends with the tests' mount namespace.
const scratch = "/run/onesided"

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == "rank":
		comm.Main(func(world *comm.Comm) error { return roles[os.Args[2]](world, os.Args[3:]) })
	case os.Getpid() != 1:
		os.Exit(isolate())
	default:
		const setUp = "mount -t proc proc /proc; mount -t tmpfs run /run; mkdir " + scratch + "; ip link set lo up; hostname localhost"
		if out, err := exec.Command("sh", "-ec", setUp).CombinedOutput(); err != nil {
			log.Fatalf("%v: %s", err, out)
		}
		os.Setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
		os.Setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
		m.Run()
	}
}

// isolate runs the tests again as the first process of new namespaces, and returns their status.
func isolate() int {
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS,
		Unshareflags: syscall.CLONE_NEWNS, // which also makes the mounts private
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		log.Fatalf("these tests need root: %v", err)
	}
	return cmd.ProcessState.ExitCode()
}

// sh runs a script that must succeed, and returns its output.
func sh(t *testing.T, format string, args ...any) string {
	t.Helper()
	script := fmt.Sprintf(format, args...)
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

var built sync.Map

// build compiles a package of this module, once, with a command such as "build" or "test -c".
func build(t *testing.T, how, pkg string) string {
	t.Helper()
	program := filepath.Join(scratch, filepath.Base(pkg))
	if _, ok := built.Load(pkg); !ok {
		sh(t, "go %s -buildvcs=false -o %s ../../%s", how, program, pkg)
		built.Store(pkg, true)
	}
	return program
}

func contains(t *testing.T, out string, want ...string) {
	t.Helper()
	for _, text := range want {
		if !strings.Contains(out, text) {
			t.Errorf("no %q in:\n%s", text, out)
		}
	}
}
