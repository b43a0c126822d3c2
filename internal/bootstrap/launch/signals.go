package launch

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/onesided/onesided/internal/sys/child"
)

// Notify diverts to c, for [Job.Signals], the signals that a launcher passes on.
//
// SIGINT, SIGTERM and SIGHUP end the job: ranks that are still there five seconds later, or at a
// second such signal, are killed. On Linux, SIGTSTP stops the ranks and then this process, and SIGCONT, SIGQUIT,
// SIGUSR1 and SIGUSR2 are only passed on.
func Notify(c chan<- os.Signal) {
	signal.Notify(c, append([]os.Signal{syscall.SIGINT, syscall.SIGTERM}, child.Relayed...)...)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup
		signal.Notify(c, syscall.SIGHUP)
	}
}

func endsJob(sig os.Signal) bool {
	return sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP
}
