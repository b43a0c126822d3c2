package message

import (
	"flag"
	"log"
	"os"
	"testing"
)

// TestMain fixes the seed of the property tests. The command line overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}
