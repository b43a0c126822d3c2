// Heat lets hot spots spread over a square plate with cold edges. Each rank computes a strip of
// rows, and puts its outer rows into its neighbours' windows at each step. The program does so in
// three ways (see halo.go), compares each result with a serial run, and draws the plate.
//
//	rmarun -n 4 heat [-steps 200] [-o heat.png]
package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"

	"github.com/onesided/onesided/comm"
)

func main() {
	steps := flag.Uint("steps", 200, "the number of time steps")
	output := flag.String("o", "heat.png", "the picture to write")
	flag.Parse()

	comm.Main(func(world *comm.Comm) error {
		n := max(128, world.Size()) // at least one row for each rank
		serial := newStrip(n, 0, n)
		if world.Rank() == 0 {
			for range *steps {
				serial.step()
			}
		}
		var plate []float64
		for _, m := range methods {
			var err error
			if plate, err = solve(world, n, *steps, m); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
			if world.Rank() == 0 && !slices.Equal(plate, serial.inner()) {
				return fmt.Errorf("%s: the plate differs from the serial one", m.name)
			}
		}
		if world.Rank() != 0 {
			return nil
		}
		if err := draw(*output, plate, n); err != nil {
			return err
		}
		fmt.Printf("ok: fence, PSCW and notify match the serial run; wrote %s\n", *output)
		return nil
	})
}

// solve returns the whole plate on rank 0.
func solve(world *comm.Comm, n int, steps uint, m method) ([]float64, error) {
	s := newStrip(n, world.Rank()*n/world.Size(), (world.Rank()+1)*n/world.Size())
	h, err := newHalo(world, s)
	if err != nil {
		return nil, err
	}
	defer h.w.Close()
	for range steps {
		if err := m.exchange(h); err != nil {
			return nil, err
		}
		h.unpack()
		s.step()
	}
	strips, err := comm.Gatherv(world, s.inner(), 0)
	return slices.Concat(strips...), errors.Join(err, h.w.Free())
}
