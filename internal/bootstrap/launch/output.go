package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"sync"

	"github.com/onesided/onesided/internal/sys/child"
)

// maxLine is the longest line that is sure to be forwarded whole.
const maxLine = 2 << 20

// launcher stands for the launcher itself among the writers of a sink.
const launcher = -1

// A sink is standard output or standard error, shared by all ranks.
type sink struct {
	*cursor
	mu  *sync.Mutex // shared by both sinks, which may be one writer
	w   io.Writer
	err error
}

// A cursor is where the last write left a file.
type cursor struct {
	midLine bool // it did not end its line
	rank    int
	through *sink
}

// newSinks returns the two sinks of a job.
func newSinks(stdout, stderr io.Writer) (*sink, *sink) {
	out := &sink{cursor: new(cursor), mu: new(sync.Mutex), w: stdout}
	errs := &sink{cursor: new(cursor), mu: out.mu, w: stderr}
	if sameFile(stdout, stderr) {
		errs.cursor = out.cursor
	}
	return out, errs
}

// sameFile reports whether a and b lead to one place, as on a terminal or after 2>&1.
func sameFile(a, b io.Writer) bool {
	var infos [2]os.FileInfo
	for i, w := range []io.Writer{a, b} {
		f, ok := w.(*os.File)
		if !ok {
			return reflect.ValueOf(a).Kind() == reflect.Pointer && a == b
		}
		infos[i], _ = f.Stat() // nil is the same as nothing
	}
	return os.SameFile(infos[0], infos[1])
}

// write forwards text. A line that another stream left open is ended first.
// After an error the text is dropped, so that no rank blocks.
func (s *sink) write(rank int, text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w == nil || s.err != nil || len(text) == 0 {
		return
	}
	if s.midLine && (s.rank != rank || s.through != s) {
		text = append([]byte{'\n'}, text...)
	}
	*s.cursor = cursor{text[len(text)-1] != '\n', rank, s}
	_, s.err = s.w.Write(text)
}

// report writes a line of the launcher's own.
func (s *sink) report(format string, args ...any) {
	s.write(launcher, fmt.Appendf(nil, "rmarun: "+format+"\n", args...))
}

// forward copies a rank's output line by line until r ends.
func (s *sink) forward(rank int, r io.Reader) {
	var buf []byte
	for {
		buf = slices.Grow(buf, 4096)
		n, err := r.Read(buf[len(buf):min(cap(buf), maxLine)])
		old := len(buf)
		buf = buf[:old+n]
		if err != nil {
			s.write(rank, buf)
			return
		}
		if i := bytes.LastIndexByte(buf[old:], '\n'); i >= 0 {
			s.write(rank, buf[:old+i+1])
			buf = buf[:copy(buf, buf[old+i+1:])]
		} else if len(buf) == maxLine {
			s.write(rank, buf)
			buf = buf[:0]
		}
	}
}

// A pipeReader reads a pipe up to its end or, once its read deadline has passed, up to what it
// holds then. A process that outlives the job with the pipe open thus holds nothing up, and a slow
// sink loses nothing.
type pipeReader struct {
	pipe *os.File
	rest io.Reader // set once the deadline has passed
}

func (r *pipeReader) Read(p []byte) (int, error) {
	if r.rest != nil {
		return r.rest.Read(p)
	}
	n, err := r.pipe.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	r.rest, err = child.Rest(r.pipe)
	return 0, err
}
