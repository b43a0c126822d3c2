package launch

import (
	"io"
	"os"
)

// A feeder copies standard input into rank 0's pipe.
type feeder struct {
	pipe *os.File
	stop chan struct{}
}

// feed returns the read end of a pipe that carries what src holds.
func feed(src io.Reader, stop chan struct{}) (*os.File, *feeder, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	go func() {
		_, _ = io.Copy(w, src) // whatever ends the copy is the end of the rank's input
		w.Close()
	}()
	return r, &feeder{w, stop}, nil
}

// Close ends the copy.
func (f *feeder) Close() error {
	close(f.stop)
	return f.pipe.Close()
}
