package comm_test

import "flag"

func runChild() {}

// seedRapid makes the property tests repeat, unless the command line says otherwise.
func seedRapid() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
