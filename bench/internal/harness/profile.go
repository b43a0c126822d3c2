package harness

import (
	"errors"
	"fmt"
	"os"
	"runtime/pprof"

	"github.com/onesided/onesided/comm"
)

// Profiled calls body. If prefix is not empty, it writes a CPU profile of the call to prefix.RANK.prof.
func Profiled(prefix string, c *comm.Comm, body func() error) error {
	if prefix == "" {
		return body()
	}
	file, err := os.Create(fmt.Sprintf("%s.%d.prof", prefix, c.Rank()))
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = body()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
