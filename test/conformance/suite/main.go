// Suite runs the conformance cases as the ranks of a job, under any launcher.
//
//	rmarun -n 4 suite [-run REGEXP] [-short] [-seed N] [-timeout D] [-list]
//
// Rank 0 prints a line for each case that passes, and PASS at the end. The first rank on which a
// case fails says why, and ends the job with status 1.
package main

import "github.com/onesided/onesided/test/conformance"

func main() { conformance.Main() }
