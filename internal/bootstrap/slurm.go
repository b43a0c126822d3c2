package bootstrap

import (
	"fmt"
	"net"
	"regexp"
	"strconv"

	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/rma"
)

// inSlurmStep reports whether srun started this process. Batch scripts and salloc's shells have
// no step, or one with a reserved number.
func inSlurmStep() bool {
	const firstReserved = 0xfffffff0
	step, err := strconv.ParseUint(settings.Text("SLURM_STEP_ID"), 10, 32)
	return err == nil && step < firstReserved && isSet("SLURM_STEP_NUM_TASKS")
}

func startSlurm(s settings.Settings) (Job, error) {
	p, err := readPlace("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
	if err != nil {
		return nil, err
	}
	if isSet("RMA_ROOT") {
		return startAtRoot(p, s)
	}
	withoutPMI := func(why error) (Job, error) {
		if address, ok := slurmRoot(); ok && isSet("RMA_SECRET") {
			job, err := startAt(address, address+", which follows from Slurm's variables (RMA_ROOT chooses another)", string(values("SLURM_JOB_ID", "SLURM_STEP_ID")), p, s)
			if err != nil && servesPMIx() {
				err = fmt.Errorf("%w; and %s", err, why.Error())
			}
			return job, err
		}
		return nil, fmt.Errorf("%w; or use srun --mpi=pmi2; or set RMA_SECRET to the same random text on all ranks", why)
	}
	if servesPMIx() {
		return startPMIx(s, withoutPMI)
	}
	return withoutPMI(fmt.Errorf("%w: srun started %d tasks without PMI: use srun --mpi=pmix", rma.ErrUnsupported, p.size))
}

// firstHost matches a list such as rack[1-2]n[03,07-09],login up to the end of its first name, and ranges in that.
var (
	firstHost = regexp.MustCompile(`^([^,\[]|\[[^\]]*\])+`)
	hostRange = regexp.MustCompile(`\[(\d+)[^\]]*\]`)
)

// slurmRoot returns where rank 0 of a step listens: on its first node, at a port that Slurm has reserved for it, or else at
// one below the ephemeral range that differs between the steps of a job, and between consecutive jobs.
func slurmRoot() (address string, ok bool) {
	host := hostRange.ReplaceAllString(firstHost.FindString(settings.Text("SLURM_STEP_NODELIST")), "$1")
	if settings.Text("SLURM_STEP_NUM_NODES") == "1" {
		host = "localhost"
	}
	var port, job, step uint64
	if _, err := fmt.Sscanf(settings.Text("SLURM_STEP_RESV_PORTS"), "%d", &port); err != nil {
		job, _ = strconv.ParseUint(settings.Text("SLURM_JOB_ID"), 10, 32) // 0 will do
		step, _ = strconv.ParseUint(settings.Text("SLURM_STEP_ID"), 10, 32)
		port = 20000 + (job*97+step)%9973
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), host != ""
}
