package bootstrap

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// A starter starts a rank under one kind of launcher.
type starter func(settings.Settings) (Job, error)

// Detect finds this process's launcher from the environment and joins its job; with no launcher,
// that is a world of one. It is collective, and bounded by s.Timeout as Allgather is.
func Detect(s settings.Settings) (Job, error) {
	if start := launcher(); start != nil {
		return start(s)
	}
	return alone(), nil
}

// Launched reports whether this process is one rank of a launcher's job, usable or not.
func Launched() bool { return launcher() != nil }

// launchedSize returns the number of ranks that a launcher says it has started, or 0.
func launchedSize() int {
	for _, name := range []string{"RMA_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"} {
		if size, err := number(name, 1, MaxRanks); err == nil && !claimedByAncestor() {
			return size
		}
	}
	return 0
}

func alone() Job { return InProcess(1)[0] }

// launcher returns the way to start, or nil if there is no launcher. Launchers nest, so those that
// are usually run inside others come first.
func launcher() starter {
	switch {
	case claimedByAncestor():
		return nil
	case settings.Text(claimVariable) == ownClaim(viaPMI):
		return refuse(errSecondStart)
	case isSet("RMA_RANK") || isSet("RMA_SIZE"):
		return startByHand
	case isSet("PMI_FD") && !staleUnderOpenMPI():
		return startPMIFD
	case isSet("PMI_PORT"):
		return startPMIPort
	case isSet("OMPI_COMM_WORLD_SIZE"):
		return startOpenMPI
	case servesPMIx() && (!inSlurmStep() || !strings.HasPrefix(settings.Text("PMIX_NAMESPACE"), "slurm.")):
		return func(s settings.Settings) (Job, error) { return startPMIx(s, adviseRoot("RMA_RANK, RMA_SIZE, ")) }
	case inSlurmStep():
		if settings.Text("SLURM_STEP_NUM_TASKS") == "1" {
			return nil // such as the shell of srun --pty
		}
		return startSlurm
	}
	for _, name := range []string{"PMI_SIZE", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "MV2_COMM_WORLD_RANK"} {
		if isSet(name) {
			return refuse(fmt.Errorf("%w: %s is set, but this launcher serves neither PMI-1 nor PMIx: set RMA_RANK, RMA_SIZE, %s",
				rma.ErrUnsupported, name, rootAdvice))
		}
	}
	if isSet("RMA_ROOT") {
		return startByHand // which says what is missing
	}
	return nil
}

const rootAdvice = "RMA_ROOT (rank 0's host:port) and RMA_SECRET (the same random text on all ranks)"

func servesPMIx() bool { return isSet("PMIX_RANK") && isSet("PMIX_NAMESPACE") }

// adviseRoot refuses a job for which there is no PMIx, and names the variables that would do instead.
func adviseRoot(more string) func(error) (Job, error) {
	return func(why error) (Job, error) { return nil, fmt.Errorf("%w; or set %s%s", why, more, rootAdvice) }
}

func refuse(err error) starter {
	return func(settings.Settings) (Job, error) { return nil, err }
}

// staleUnderOpenMPI reports whether PMI_FD was meant for an mpirun that started this process.
func staleUnderOpenMPI() bool {
	_, err := inheritedSocket()
	return err != nil && isSet("OMPI_COMM_WORLD_SIZE")
}

func startByHand(s settings.Settings) (Job, error) {
	p, err := readPlace("RMA_RANK", "RMA_SIZE")
	if err != nil {
		return nil, err
	}
	return startAtRoot(p, s)
}

func startOpenMPI(s settings.Settings) (Job, error) {
	p, err := readPlace("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
	switch {
	case err != nil:
		return nil, err
	case isSet("RMA_ROOT") || p.size == 1:
		return startAtRoot(p, s)
	case sys.SharedMemory && settings.Text("OMPI_COMM_WORLD_LOCAL_SIZE") == strconv.Itoa(p.size):
		return startOnHost(p, s)
	case servesPMIx():
		return startPMIx(s, adviseRoot(""))
	}
	return nil, fmt.Errorf("%w: Open MPI's mpirun spread %d ranks over several hosts: set %s, and pass them on with -x",
		rma.ErrUnsupported, p.size, rootAdvice)
}
