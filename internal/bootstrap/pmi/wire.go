// Package pmi speaks PMI-1, the protocol between a rank and the launcher of MPICH, Slurm or rmarun.
//
// A rank sends one line of key=value words and reads one line back. The launcher keeps a key-value
// store, whose entries become visible to other ranks at the next barrier.
//
// [Server] adds two things, which other clients may ignore. A barrier that can no longer complete
// answers "rc=1 gone=RANK". A rank that is tired of waiting in a barrier may send
// "cmd=barrier_give_up", and the barrier then answers "rc=1 missing=RANK count=N" on all ranks;
// "give_up=1" in the answer to init announces that command.
package pmi

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The limits of Hydra and Slurm, which the server adopts. They count C's closing NUL.
const (
	maxName  = 256
	maxKey   = 64
	maxValue = 1024
)

const (
	maxLine    = 4096 // the longest line that is read
	maxRequest = 1023 // the longest line that a client sends: Slurm takes it in one 1024-byte read
)

// ErrProtocol means that the other end sent something that is not PMI-1, or refused a request.
var ErrProtocol = errors.New("PMI-1 protocol error")

// A message is the words of one line. It always has the key "cmd".
type message map[string]string

// parse splits a line into its words. It skips those with no "=", which some launchers put in msg.
func parse(line string) (message, error) {
	m := message{}
	for word := range strings.FieldsSeq(line) {
		key, value, ok := strings.Cut(word, "=")
		if _, seen := m[key]; ok && !seen {
			m[key] = value
		}
	}
	if m["cmd"] == "" {
		return nil, fmt.Errorf("%w: no command in %.40q", ErrProtocol, line)
	}
	return m, nil
}

// number returns the value of a key that must hold an integer.
func (m message) number(key string) (int, error) {
	n, err := strconv.Atoi(m[key])
	if err != nil {
		return 0, fmt.Errorf("%w: %.40s has %s=%.40q", ErrProtocol, m["cmd"], key, m[key])
	}
	return n, nil
}

// refused reports whether an answer carries an error code. Hydra leaves rc out of some answers.
func (m message) refused() bool { return m["rc"] != "" && m["rc"] != "0" }

func newReader(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(r, maxLine) }

func receive(r *bufio.Reader) (message, error) {
	line, err := r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, fmt.Errorf("%w: a line is longer than %d bytes", ErrProtocol, maxLine)
	}
	if err != nil {
		return nil, err
	}
	return parse(string(line))
}
