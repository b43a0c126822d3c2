//go:build mpi

package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestGuideProgramInC(t *testing.T) {
	runGuideProgram(t, "c", []string{"mpicc.mpich", "-Wall", "-Werror"}, []string{"mpiexec.mpich", "-hosts", "127.0.0.1"})
}

// Each one-sided function, assertion and error class in MPICH's header has a row in the guide.
func TestGuideCoversTheHeader(t *testing.T) {
	source := filepath.Join(t.TempDir(), "header.c")
	if err := os.WriteFile(source, []byte("#include <mpi.h>\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var rows string
	for _, l := range readPage(t, root+"/docs/porting.md").prose {
		if strings.HasPrefix(l.text, "|") {
			rows += l.text
		}
	}
	names := regexp.MustCompile(`(?m)^int (MPI_\w+?)(?:_c)?\([^;]*\bMPI_Win\b|^#define (MPI_MODE_NO\w+|MPI_ERR_RMA_\w+|MPI_LOCK_\w+)`).
		FindAllStringSubmatch(output(t, "mpicc.mpich", "-E", "-dD", source), -1)
	if len(names) < 50 {
		t.Fatalf("found only %d names in mpi.h", len(names))
	}
	for _, match := range names {
		if name := match[1] + match[2]; !strings.Contains(rows, "`"+name+"`") {
			t.Errorf("no row for %s", name)
		}
	}
}
