package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
)

// usage is what this process holds.
type usage struct {
	resident     float64 // bytes
	proportional float64 // resident, with each shared page divided among those that map it
	descriptors  float64
	mappings     float64
	threads      float64
}

func readUsage() (usage, error) {
	rollup, err1 := os.ReadFile("/proc/self/smaps_rollup")
	maps, err2 := os.ReadFile("/proc/self/maps")
	descriptors, err3 := os.ReadDir("/proc/self/fd")
	threads, err4 := os.ReadDir("/proc/self/task")
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return usage{}, err
	}
	resident, err1 := field(rollup, "Rss")
	proportional, err2 := field(rollup, "Pss")
	return usage{
		resident: resident, proportional: proportional, mappings: float64(bytes.Count(maps, []byte("\n"))),
		descriptors: float64(len(descriptors) - 1), // less the one that read the folder
		threads:     float64(len(threads)),
	}, errors.Join(err1, err2)
}

// field returns the bytes of one line of smaps_rollup.
func field(rollup []byte, name string) (float64, error) {
	var kib float64
	_, rest, _ := bytes.Cut(rollup, []byte("\n"+name+":"))
	if _, err := fmt.Sscan(string(rest), &kib); err != nil {
		return 0, fmt.Errorf("/proc/self/smaps_rollup has no %s: %w", name, err)
	}
	return kib * 1024, nil
}
