package launch

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A feeder copies standard input into rank 0's pipe.
type feeder struct {
	pipe *os.File
	stop chan struct{}
}

// feed returns the read end of a pipe that carries what src holds.
func feed(src io.Reader) (*os.File, *feeder, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	f := &feeder{w, make(chan struct{})}
	if file, ok := src.(*os.File); ok {
		src = terminal{file, f.stop}
	}
	go func() {
		_, _ = io.Copy(w, src) // whatever ends the copy is the end of the rank's input
		w.Close()
	}()
	return r, f, nil
}

// Close ends the copy.
func (f *feeder) Close() error {
	close(f.stop)
	return f.pipe.Close()
}

func isTerminal(f *os.File) bool {
	_, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
	return err == nil
}

// A terminal is read on behalf of rank 0, whose process group is never in the foreground. It is
// left alone while the launcher is in the background too, where a read would stop it.
type terminal struct {
	file *os.File
	stop <-chan struct{}
}

func (t terminal) Read(p []byte) (int, error) {
	const recheck = 100 * time.Millisecond
	fd := int(t.file.Fd())
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(recheck.Milliseconds()))
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		select {
		case <-t.stop:
			return 0, io.EOF
		default:
		}
		if ready <= 0 {
			continue
		}
		if owner, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err != nil || int(owner) == unix.Getpgrp() {
			return t.file.Read(p)
		}
		time.Sleep(recheck)
	}
}
