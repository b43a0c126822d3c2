package observe

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// The ranks of a job write one file, a JSON array in the Chrome trace format. Each takes the file's
// lock, and writes its events over the closing bracket and a new one after them. So the file is
// whole between any two writes, whichever rank dies.
//
// Times count from an origin that the first rank puts at the start of the file: readers take them
// as float64 microseconds, which since 1970 would be too coarse for calls of nanoseconds.
const (
	traceStart = "[\n" + `{"ph":"M","pid":0,"name":"origin","args":{"unix_seconds":%d}}`
	headStart  = time.Hour // of the origin, for the hosts whose clocks are behind
	traceEnd   = "\n]\n"
	batchSize  = 256 << 10
	batchAge   = 250 * time.Millisecond
	// MaxEvents is the most calls of one rank that a timeline holds.
	MaxEvents = 1_000_000
)

type trace struct {
	file   *os.File
	rank   int
	origin int64  // in nanoseconds since 1970; 0 until the first write
	batch  []byte // events, each after a comma
	events int
	tracks []time.Time // when the last call in each ended; calls that overlap get different ones
	err    error
}

func openTrace(dir, job string, rank int) (*trace, error) {
	t := &trace{rank: rank}
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		t.file, err = os.OpenFile(filepath.Join(dir, "trace-"+job+".json"), os.O_RDWR|os.O_CREATE, 0o666)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: RMA_TRACE=%q: want a folder that can be written: %w", rma.ErrArg, dir, err)
	}
	t.batch = fmt.Appendf(nil, `,
{"ph":"M","pid":%d,"name":"process_name","args":{"name":"rank %[1]d"}},
{"ph":"M","pid":%[1]d,"name":"process_sort_index","args":{"sort_index":%[1]d}}`, rank)
	if t.flush(); t.err != nil {
		return nil, fmt.Errorf("%w: %w", rma.ErrArg, t.close())
	}
	return t, nil
}

func (t *trace) add(e *Event) {
	if t.events++; t.events > MaxEvents {
		return
	}
	end := e.Start.Add(e.Duration)
	track := slices.IndexFunc(t.tracks, func(free time.Time) bool { return !free.After(e.Start) })
	if track < 0 {
		track, t.tracks = len(t.tracks), append(t.tracks, end)
	}
	t.tracks[track] = end

	b := number(t.batch, ",\n"+`{"ph":"X","pid":`, int64(t.rank))
	b = number(b, `,"tid":`, int64(track+1))
	b = append(append(append(b, `,"name":"`...), e.Op...), '"')
	b = micros(b, `,"ts":`, max(e.Start.UnixNano()-t.origin, 0))
	b = micros(b, `,"dur":`, int64(e.Duration))
	b = number(b, `,"args":{"bytes":`, int64(e.Bytes))
	if e.Peer >= 0 {
		b = append(append(append(number(b, `,"peer":`, int64(e.Peer)), `,"transport":"`...), e.Transport...), '"')
	}
	if e.Err != nil {
		text, _ := json.Marshal(e.Err.Error()) // a string always has a JSON form
		b = append(append(b, `,"error":`...), text...)
	}
	if t.batch = append(b, "}}"...); len(t.batch) >= batchSize {
		t.flush()
	}
}

func number(b []byte, key string, n int64) []byte { return strconv.AppendInt(append(b, key...), n, 10) }

func micros(b []byte, key string, nanos int64) []byte {
	part := nanos % 1000
	return append(number(b, key, nanos/1000), '.', byte('0'+part/100), byte('0'+part/10%10), byte('0'+part%10))
}

func (t *trace) flush() {
	if len(t.batch) > 0 && t.err == nil {
		t.err = t.write()
	}
	t.batch = t.batch[:0]
}

func (t *trace) write() error {
	if err := sys.LockFile(t.file, true); err != nil {
		return err
	}
	return cmp.Or(t.extend(), sys.LockFile(t.file, false))
}

// extend adds the batch to the file, whose lock the caller holds.
func (t *trace) extend() error {
	size, err := t.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	text := append(t.batch, traceEnd...)
	if t.origin == 0 {
		seconds := time.Now().Add(-headStart).Unix()
		if size == 0 {
			text = append(fmt.Appendf(nil, traceStart, seconds), text...)
		} else if _, err := fmt.Fscanf(io.NewSectionReader(t.file, 0, size), traceStart, &seconds); err != nil {
			return fmt.Errorf("%s is not a timeline: %w", t.file.Name(), err)
		}
		t.origin = seconds * int64(time.Second)
	}
	at := max(size-int64(len(traceEnd)), 0)
	if _, err = t.file.WriteAt(text, at); err != nil && size > 0 {
		// The disk is full, perhaps. What was there before can stay whole.
		_ = t.file.Truncate(size)
		_, _ = t.file.WriteAt([]byte(traceEnd), at)
	}
	return err
}

func (t *trace) close() error {
	if left := t.events - MaxEvents; left > 0 {
		t.batch = micros(fmt.Appendf(t.batch, ",\n"+`{"ph":"i","s":"p","pid":%d,"tid":1,"name":"%d later calls left out"`, t.rank, left), `,"ts":`, max(time.Now().UnixNano()-t.origin, 0))
		t.batch = append(t.batch, '}')
	}
	t.flush()
	if err := cmp.Or(t.err, t.file.Close()); err != nil {
		return fmt.Errorf("RMA_TRACE: %w", err)
	}
	return nil
}
