//go:build !race

#include "textflag.h"

// LOAD and STORE are the start and the end of a vector. Between them, V0 to V3 hold 64 bytes of dst
// and V4 to V7 those of src.
#define LOAD \
	MOVD   dst+0(FP), R0; \
	MOVD   src+8(FP), R1; \
	MOVD   n+16(FP), R2; \
loop: \
	VLD1   (R0), [V0.B16, V1.B16, V2.B16, V3.B16]; \
	VLD1.P 64(R1), [V4.B16, V5.B16, V6.B16, V7.B16]

#define STORE \
	VST1.P [V0.B16, V1.B16, V2.B16, V3.B16], 64(R0); \
	SUBS   $64, R2, R2; \
	BNE    loop; \
	RET

#define INTEGER(INS, LANES) \
	LOAD; \
	INS V4.LANES, V0.LANES, V0.LANES; \
	INS V5.LANES, V1.LANES, V1.LANES; \
	INS V6.LANES, V2.LANES, V2.LANES; \
	INS V7.LANES, V3.LANES, V3.LANES; \
	STORE

// Go's assembler has no name for the vector FADD, so these are its encodings without registers.
#define FADD4S 0x4e20d400
#define FADD2D 0x4e60d400
#define ENCODE(CODE, b, a) WORD $(CODE | b<<16 | a<<5 | a)

#define FLOAT(CODE) \
	LOAD; \
	ENCODE(CODE, 4, 0); \
	ENCODE(CODE, 5, 1); \
	ENCODE(CODE, 6, 2); \
	ENCODE(CODE, 7, 3); \
	STORE

TEXT ·add8(SB), NOSPLIT, $0-24
	INTEGER(VADD, B16)

TEXT ·add16(SB), NOSPLIT, $0-24
	INTEGER(VADD, H8)

TEXT ·add32(SB), NOSPLIT, $0-24
	INTEGER(VADD, S4)

TEXT ·add64(SB), NOSPLIT, $0-24
	INTEGER(VADD, D2)

TEXT ·andBits(SB), NOSPLIT, $0-24
	INTEGER(VAND, B16)

TEXT ·orBits(SB), NOSPLIT, $0-24
	INTEGER(VORR, B16)

TEXT ·xorBits(SB), NOSPLIT, $0-24
	INTEGER(VEOR, B16)

TEXT ·addFloat32(SB), NOSPLIT, $0-24
	FLOAT(FADD4S)

TEXT ·addFloat64(SB), NOSPLIT, $0-24
	FLOAT(FADD2D)
