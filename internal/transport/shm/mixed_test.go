//go:build qemu

package shm

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/onesided/onesided/internal/transport/transporttest"
)

// TestMixedArchitectures has ranks of both byte orders and word sizes write to each other's inboxes.
// It needs an amd64 host with qemu-user-static.
func TestMixedArchitectures(t *testing.T) {
	guests := []struct {
		arch     string
		emulator []string
	}{{"s390x", []string{"qemu-s390x-static"}}, {"mips", []string{"qemu-mips-static"}}, {"386", nil}}
	transporttest.Exchange(t, transporttest.Job{Open: open, Size: 1 + len(guests), Command: func(rank int) []string {
		guest := guests[rank-1]
		program := filepath.Join(t.TempDir(), guest.arch)
		build := exec.Command("go", "test", "-c", "-vet=off", "-tags=qemu", "-o", program)
		build.Env = append(os.Environ(), "GOARCH="+guest.arch, "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("building for %s: %v\n%s", guest.arch, err, output)
		}
		return append(guest.emulator, program)
	}})
}
