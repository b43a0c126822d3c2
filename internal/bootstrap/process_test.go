package bootstrap

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/onesided/onesided/internal/settings"
)

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "rank" {
		goleak.VerifyTestMain(m)
	}
	if err := playRank(); err != nil {
		fmt.Println(err)
	}
}

// playRank prints its place and the secret. With a further argument, a child then does the same.
func playRank() error {
	s, err := settings.Read([]string{"shm", "tcp"})
	if err != nil {
		return err
	}
	job, err := Detect(s)
	if err != nil {
		return err
	}
	fmt.Printf("%d of %d, secret %x\n", job.Rank(), job.Size(), job.Secret())
	if len(os.Args) > 2 {
		child := exec.Command(os.Args[0], "rank")
		child.Stdout = os.Stdout
		err = child.Run()
	}
	return errors.Join(err, job.Close(true))
}

// spawn starts a rank whose only variables are the words of env. The result waits for its output.
func spawn(t *testing.T, env string, args ...string) func() string {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"rank"}, args...)...)
	out := new(strings.Builder)
	cmd.Env, cmd.Stdout, cmd.Stderr = strings.Fields(env+" GORACE=atexit_sleep_ms=0"), out, out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return func() string {
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
		return out.String()
	}
}

// freeAddress returns a loopback address that nobody listens on.
func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func TestStartFromVariables(t *testing.T) {
	root := " RMA_SECRET=s RMA_ROOT=" + freeAddress(t)
	for name, env := range map[string]string{
		"by hand":                  "RMA_RANK=%d RMA_SIZE=3" + root,
		"by hand with TLS":         "RMA_RANK=%d RMA_SIZE=3 RMA_TLS=1" + root,
		"srun":                     "SLURM_PROCID=%d SLURM_STEP_NUM_TASKS=3 SLURM_STEP_ID=0" + root,
		"srun with a secret alone": "SLURM_PROCID=%d SLURM_STEP_NUM_TASKS=3 SLURM_STEP_ID=0 RMA_SECRET=s SLURM_STEP_NODELIST=127.0.0.[1-3] SLURM_STEP_RESV_PORTS=" + root[strings.LastIndex(root, ":")+1:],
		"Open MPI on many hosts":   "OMPI_COMM_WORLD_RANK=%d OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=1" + root,
		"Open MPI on one host":     "OMPI_COMM_WORLD_RANK=%d OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3 PMIX_NAMESPACE=" + fmt.Sprint(os.Getpid()),
	} {
		t.Run(name, func(t *testing.T) {
			var outputs [3]func() string
			for _, rank := range []int{2, 0, 1} {
				outputs[rank] = spawn(t, fmt.Sprintf(env, rank), "with a child")
			}
			secrets := map[string]bool{}
			for rank, output := range outputs {
				own, child, _ := strings.Cut(output(), "\n")
				secret, ok := strings.CutPrefix(own, fmt.Sprintf("%d of 3, secret ", rank))
				if secrets[secret] = true; !ok || !strings.HasPrefix(child, "0 of 1") {
					t.Errorf("rank %d said %q, and its child %q", rank, own, child)
				}
			}
			if len(secrets) != 1 {
				t.Errorf("secrets differ: %v", secrets)
			}
		})
	}
}

func TestOneProcessAlone(t *testing.T) {
	for env, want := range map[string]string{
		"":                                  "0 of 1",
		"RMA_RANK=0 RMA_SIZE=1":             "0 of 1",
		"SLURM_JOB_ID=7 SLURM_NTASKS=4":     "0 of 1", // a batch script
		"RMA_RANK=0":                        `RMA_SIZE="": want a number from 1 to`,
		"RMA_ROOT=localhost:1":              `RMA_SIZE=""`,
		"RMA_RANK=2 RMA_SIZE=2":             `RMA_RANK="2": want a number from 0 to 1`,
		"RMA_RANK=1 RMA_SIZE=2":             `RMA_ROOT="": want host:port`,
		"RMA_RANK=1 RMA_SIZE=2 RMA_ROOT=:1": `RMA_ROOT=":1": want host:port`,
		"PMI_FD=99 PMI_RANK=0 PMI_SIZE=2":   `PMI_FD="99": want a socket`,
		"PMI_PORT=x PMI_ID=0":               `PMI_PORT="x": want host:port`,
		"PMIX_RANK=1":                       "set RMA_RANK, RMA_SIZE, RMA_ROOT",
		"PMIX_RANK=1 PMIX_NAMESPACE=job RMA_PMIX=/missing.so": "the launcher serves PMIx, but",

		"RMA_RANK=1 RMA_SIZE=2 RMA_ROOT=localhost:1":                                 `RMA_SECRET="": want the same random text`,
		"SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID=0":                      "use srun --mpi=pmi2",
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=1": "several hosts: set RMA_ROOT",
	} {
		if got := spawn(t, env)(); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", env, got, want)
		}
	}
}
