//go:build cluster

package cluster

import (
	"encoding/csv"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	slurm   = "../../tools/one-node-slurm "
	openMPI = "mpirun.openmpi --oversubscribe "
)

// launch runs a program under the launcher whose command line is the words of launcher.
func launch(t *testing.T, launcher string, program ...string) *process {
	argv := append(strings.Fields(launcher), program...)
	p := start(t, exec.Command(argv[0], argv[1:]...))
	p.in.Close()
	return p
}

func benchmark(t *testing.T) []string {
	return []string{build(t, "build", "bench/mutex_contention"), "-duration", "200ms", "-format", "csv"}
}

// checkBenchmark wants one table, whose rows are all of a job of four ranks that took some locks.
func checkBenchmark(t *testing.T, out string) {
	t.Helper()
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(out)), func(line string) bool { return strings.Count(line, ",") < 5 })
	rows, err := csv.NewReader(strings.NewReader(strings.Join(lines, ""))).ReadAll()
	if err != nil || len(rows) < 2 {
		t.Fatalf("no table (%v) in:\n%s", err, out)
	}
	ranks, rate := slices.Index(rows[0], "ranks"), slices.Index(rows[0], "locks_per_second")
	if min(ranks, rate) < 0 {
		t.Fatalf("the columns are %q", rows[0])
	}
	for _, row := range rows[1:] {
		if locks, _ := strconv.ParseFloat(row[rate], 64); row[ranks] != "4" || locks <= 0 {
			t.Errorf("row %q in:\n%s", row, out)
		}
	}
}

func TestLaunchersOnOneHost(t *testing.T) {
	for name, launcher := range map[string]string{
		"rmarun":              build(t, "build", "cmd/rmarun") + " -bind core -n 4",
		"Hydra":               "mpiexec.hydra -n 4",
		"Hydra's port":        "mpiexec.hydra -pmi-port -n 4",
		"Open MPI":            openMPI + "-n 4",
		"Slurm":               slurm + "srun --mpi=pmi2 --overcommit -n 4",
		"Slurm by PMIx":       slurm + "srun --mpi=pmix --overcommit -n 4",
		"Slurm with a secret": slurm + "env RMA_SECRET=" + secret + " srun --mpi=none --overcommit -n 4",
		"Slurm with root":     slurm + "env RMA_ROOT=127.0.0.1:7400 RMA_SECRET=" + secret + " srun --mpi=none --overcommit -n 4",
	} {
		t.Run(name, func(t *testing.T) { checkBenchmark(t, launch(t, launcher, benchmark(t)...).succeeds()) })
	}
}

func TestLaunchersOnTwoHosts(t *testing.T) {
	twoHosts(t, "")
	t.Setenv("RMA_SECRET", secret)
	remote, hosts := remoteShell(t), hostA.address+":2,"+hostB.address+":2"
	mpirun := openMPI + "--mca plm_rsh_agent " + remote + " --mca plm_rsh_no_tree_spawn 1 -H " + hosts + " -n 4 "
	for name, launcher := range map[string]string{
		"Hydra":                "mpiexec.hydra -launcher rsh -launcher-exec " + remote + " -iface lan -hosts " + hosts + " -n 4",
		"Open MPI":             mpirun,
		"Open MPI with a root": mpirun + "-x RMA_ROOT=" + root + " -x RMA_SECRET",
	} {
		t.Run(name, func(t *testing.T) {
			contains(t, launch(t, launcher, self, "rank", "tickets", "100").succeeds(), mixed...)
			checkBenchmark(t, launch(t, launcher, benchmark(t)...).succeeds())
		})
	}
	t.Run("Open MPI without cgo", func(t *testing.T) {
		sh(t, "CGO_ENABLED=0 go build -buildvcs=false -o %s/static ../../examples/counter", scratch)
		contains(t, launch(t, mpirun, scratch+"/static").fails(), "CGO_ENABLED=1", "set RMA_ROOT")
	})
	t.Run("Open MPI along the tree", func(t *testing.T) {
		many := strings.NewReplacer(":2", ":10", "-n 4", "-n 20").Replace(mpirun)
		contains(t, launch(t, many, build(t, "build", "examples/counter")).succeeds(), "ok: ")
	})
	t.Run("Open MPI with a script", func(t *testing.T) {
		counter := build(t, "build", "examples/counter")
		if out := launch(t, mpirun+"sh -ec", counter+";"+counter).succeeds(); strings.Count(out, "ok: ") != 2 {
			t.Error(out)
		}
	})
	t.Run("Open MPI's abort", func(t *testing.T) {
		p := launch(t, mpirun, self, "rank", "abort")
		if out := p.fails(); p.ProcessState.ExitCode() != 7 {
			t.Errorf("%v, want status 7:\n%s", p.ProcessState, out)
		}
	})
	t.Run("by hand", func(t *testing.T) { checkBenchmark(t, startByHand(t, twoByTwo, nil, benchmark(t)...).succeeds()) })
	t.Run("Join", func(t *testing.T) {
		contains(t, launch(t, mpirun+"--mca btl self,tcp", build(t, "build -tags openmpi", "test/cluster/mpi")).succeeds(), "counted 400 over [shm tcp tcp]")
	})
}

func TestJoinInsideOpenMPI(t *testing.T) {
	contains(t, launch(t, openMPI+"-n 4", build(t, "build -tags openmpi", "test/cluster/mpi")).succeeds(), "counted 400 over [shm shm shm]")
}

func TestEmpi(t *testing.T) {
	program := scratch + "/empi"
	sh(t, "go build -C ../../examples/empi -buildvcs=false -o %s", program)
	contains(t, launch(t, program).succeeds(), "ok: 1 ranks")
	contains(t, launch(t, openMPI+"-n 2", program).fails(), "-tags mpi")
	sh(t, "go build -C ../../examples/empi -buildvcs=false -tags mpi -o %s", program)
	contains(t, launch(t, openMPI+"-n 4", program).succeeds(), "ok: 4 ranks")
}

func TestSrunWithoutPMIIsRefused(t *testing.T) {
	out := launch(t, slurm+"srun --mpi=none --overcommit -n 2", benchmark(t)...).fails()
	contains(t, out, "--mpi=pmi2", "RMA_SECRET")
}

func TestMissingRankUnderHydra(t *testing.T) {
	t.Setenv("RMA_TIMEOUT", "1s")
	contains(t, launch(t, "mpiexec.hydra -n 1 sleep 600 : -n 1", self, "rank", "tickets", "1").fails(), "timed out", "RMA_TIMEOUT")
}

func TestMissingRankUnderPMIx(t *testing.T) {
	t.Setenv("RMA_TIMEOUT", "1s")
	script := filepath.Join(t.TempDir(), "late")
	sh(t, `echo '[ $SLURM_PROCID = 0 ] && exec sleep 600; exec "$@"' >%s`, script)
	contains(t, launch(t, slurm+"srun -K --mpi=pmix --overcommit -n 2 sh", script, self, "rank", "tickets", "1").fails(), "RMA_TIMEOUT")
}

// A launcher must not end the job before a rank has said what is wrong.
func TestStartUpErrorsShow(t *testing.T) {
	for name, launcher := range map[string]string{
		"Hydra":    "mpiexec.hydra -n 2",
		"Open MPI": openMPI + "-n 2",
		"Slurm":    slurm + "srun --mpi=pmi2 --overcommit -n 2",
		"PMIx":     slurm + "srun --mpi=pmix --overcommit -n 2",
	} {
		t.Run(name, func(t *testing.T) {
			out := launch(t, launcher, "env", "RMA_TRANSPORT=udp", self, "rank", "tickets", "1").fails()
			contains(t, out, `RMA_TRANSPORT="udp": want shm, tcp or ib`)
		})
	}
}

func TestAbortGivesItsStatus(t *testing.T) {
	for name, launcher := range map[string]string{"Hydra": "mpiexec.hydra -n 3", "Open MPI": openMPI + "-n 3"} {
		t.Run(name, func(t *testing.T) {
			p := launch(t, launcher, self, "rank", "abort")
			if out := p.fails(); p.ProcessState.ExitCode() != 7 {
				t.Errorf("%v, want status 7:\n%s", p.ProcessState, out)
			}
		})
	}
}
