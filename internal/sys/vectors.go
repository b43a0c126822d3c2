package sys

import "golang.org/x/sys/cpu"

// WideVectors says that this is an x86 CPU with vectors of 512 bits that do not lower its clock: Ice Lake, Zen 4 or later.
var WideVectors = cpu.X86.HasAVX512VBMI2 && cpu.X86.HasAVX512BW && cpu.X86.HasERMS
