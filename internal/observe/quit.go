package observe

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// OnQuit prints what a rank waits for at each SIGQUIT, until stop is called. The process goes on.
func OnQuit(w io.Writer, rank int, waits func() []string) (stop func()) {
	signals, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, syscall.SIGQUIT)
	go func() {
		defer close(done)
		for range signals {
			lines := waits()
			if len(lines) == 0 {
				lines = []string{"waits for nothing"}
			}
			var text []byte
			for _, line := range lines {
				text = fmt.Appendf(text, "rank %d: %s\n", rank, line)
			}
			_, _ = w.Write(text) // there is nowhere else to complain
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		<-done
	}
}
