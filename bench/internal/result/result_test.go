package result

import (
	"math"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestParseSkipsOtherLines(t *testing.T) {
	got := Parse(`[WARNING] 1 leaked handle
BenchmarkMutex/lock=bytes/ranks=2 128 405.5 ns/op 1.000 share
BenchmarkCut 12 3.5
BenchmarkInfinite 0 inf ns/op
BenchmarkWords are not numbers
Other 1 2 ns/op
`)
	want := []Line{{"Mutex/lock=bytes/ranks=2", 128, []Metric{{405.5, Time}, {1, Share}}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestLinesKeepFourDigits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Float64Range(1e-6, 1e12).Draw(t, "value")
		lines := Parse(Line{Name: "A/b=1", N: 7}.With(v, Time).String())
		if got, _ := lines[0].Get(Time); math.Abs(got-v) > v/1999 || lines[0].Name != "A/b=1" || lines[0].N != 7 {
			t.Fatalf("%v came back as %v", v, lines)
		}
	})
}

func TestRounding(t *testing.T) {
	for _, c := range [][2]string{
		{Nanoseconds(0), "0 ns"}, {Nanoseconds(4.256), "4.26 ns"}, {Nanoseconds(12345), "12.3 µs"}, {Nanoseconds(2e12), "2000 s"},
		{Count(999), "999"}, {Count(1_250_000), "1.25M"}, {Bytes(512), "512 B"}, {Bytes(32 << 10), "32 KiB"},
		{Number(Median([]float64{9, 1, 2})), "2"}, {Number(Median([]float64{9, 1, 2, 3})), "2.50"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
