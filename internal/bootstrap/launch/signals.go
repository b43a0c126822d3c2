package launch

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// Notify diverts to c, for [Job.Signals], the signals that a launcher passes on.
//
// SIGINT, SIGTERM and SIGHUP end the job: ranks that are still there five seconds later, or at a
// second such signal, are killed. SIGTSTP stops the ranks and then this process. SIGCONT, SIGQUIT,
// SIGUSR1 and SIGUSR2 are only passed on.
func Notify(c chan<- os.Signal) {
	signal.Notify(c, unix.SIGINT, unix.SIGTERM, unix.SIGTSTP, unix.SIGCONT, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2)
	if !signal.Ignored(unix.SIGHUP) { // under nohup
		signal.Notify(c, unix.SIGHUP)
	}
}

func endsJob(sig os.Signal) bool {
	return sig == unix.SIGINT || sig == unix.SIGTERM || sig == unix.SIGHUP
}
