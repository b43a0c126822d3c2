package chart

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSave(t *testing.T) {
	for name, marks := range map[string][]string{"a.png": {"PNG"}, "a.PDF": {"%PDF"}, "a.svg": {"<svg", ">only line<", ">1M<"}} {
		throughput, empty := MutexPanels()
		throughput.Add("only line", 4, 1e6)
		path := filepath.Join(t.TempDir(), name)
		if err := Save(path, throughput, empty); err != nil {
			t.Fatal(err)
		}
		picture, err := os.ReadFile(path)
		for _, mark := range marks {
			if err != nil || !strings.Contains(string(picture), mark) {
				t.Errorf("%s lacks %q: %v", name, mark, err)
			}
		}
	}
}

func TestPointsOffALogarithmicAxisAreDropped(t *testing.T) {
	panel, _ := MutexPanels()
	for _, y := range []float64{0, -1, math.NaN(), math.Inf(1)} {
		panel.Add("line", 1, y)
	}
	if err := Save(filepath.Join(t.TempDir(), "a.png"), panel); !errors.Is(err, ErrEmpty) {
		t.Errorf("got %v", err)
	}
}

func TestAFractionMayBeZero(t *testing.T) {
	panel, _ := MutexPanels()
	panel.Fraction = true
	panel.Add("starved", 2, 0)
	if axis := panel.plot([]string{"starved"}).Y; len(panel.series) != 1 || axis.Min != 0 || axis.Max < 1 {
		t.Errorf("%d lines on an axis from %v to %v", len(panel.series), axis.Min, axis.Max)
	}
}
