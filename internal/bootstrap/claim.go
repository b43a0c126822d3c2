package bootstrap

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/rma"
)

// A launcher's variables describe one process, but its children inherit them. So the process that
// becomes the rank leaves a claim in its environment: how it started, its pid, and a digest of the
// variables. A child that finds the same variables under another's claim is not a rank. One that
// was given new ones, by a launcher that the rank ran, is.
const claimVariable = "RMA_CLAIMED"

// A route is how a rank reached its job. PMI serves a process only once.
type route string

const (
	viaPMI route = "pmi"
	viaHub route = "hub"
)

var errSecondStart = fmt.Errorf("%w: this process has already used its launcher's PMI connection, which serves one start-up: call comm.Init once, and Dup the communicator",
	rma.ErrUnsupported)

func launcherDigest() string {
	sum := sha256.Sum256(values("RMA_RANK", "RMA_SIZE", "RMA_ROOT", "PMI_FD", "PMI_PORT", "PMI_RANK",
		"OMPI_COMM_WORLD_RANK", "PMIX_NAMESPACE", "PMIX_RANK", "SLURM_JOB_ID", "SLURM_STEP_ID"))
	return fmt.Sprintf("%x", sum[:8])
}

func ownClaim(r route) string { return fmt.Sprintf("%s:%d:%s", r, os.Getpid(), launcherDigest()) }

// claim marks this process as the rank that the environment describes.
func claim(r route) {
	if r == viaPMI {
		// A launcher that this rank runs may set the very same values, so they must go.
		os.Unsetenv("PMI_FD")
		os.Unsetenv("PMI_PORT")
	}
	os.Setenv(claimVariable, ownClaim(r))
}

// claimedByAncestor reports whether the environment describes another process.
func claimedByAncestor() bool {
	c := settings.Text(claimVariable)
	return strings.HasSuffix(c, ":"+launcherDigest()) && c != ownClaim(viaPMI) && c != ownClaim(viaHub)
}

// taking keeps two goroutines from both taking PMI_FD.
var taking sync.Mutex

// takePMIFD returns the launcher's socket, to one caller only.
func takePMIFD() (int, error) {
	taking.Lock()
	defer taking.Unlock()
	if !isSet("PMI_FD") {
		return 0, errSecondStart
	}
	fd, err := inheritedSocket()
	if err == nil {
		claim(viaPMI)
	}
	return fd, err
}

// takePMIx is takePMIFD for a PMIx session.
func takePMIx() error {
	taking.Lock()
	defer taking.Unlock()
	if settings.Text(claimVariable) == ownClaim(viaPMI) {
		return errSecondStart
	}
	claim(viaPMI)
	return nil
}

// WithoutRank returns env less the variables that would outrank or confuse the PMI_FD of a new
// launcher.
func WithoutRank(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "PMI_") || name == "RMA_RANK" || name == "RMA_SIZE" || name == claimVariable
	})
}
