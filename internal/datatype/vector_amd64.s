//go:build !race

#include "textflag.h"

// LOOP is the body of a vector. STEP(INS, b, a) sets the register a to a op b, where b is in memory,
// by means of the instruction INS.
#define LOOP(STEP, INS) \
	MOVQ    dst+0(FP), DI; \
	MOVQ    src+8(FP), SI; \
	MOVQ    n+16(FP), CX; \
	PCALIGN $32; \
loop: \
	VMOVDQU (DI), Y0; \
	VMOVDQU 32(DI), Y1; \
	VMOVDQU 64(DI), Y2; \
	VMOVDQU 96(DI), Y3; \
	STEP(INS, (SI), Y0); \
	STEP(INS, 32(SI), Y1); \
	STEP(INS, 64(SI), Y2); \
	STEP(INS, 96(SI), Y3); \
	VMOVDQU Y0, (DI); \
	VMOVDQU Y1, 32(DI); \
	VMOVDQU Y2, 64(DI); \
	VMOVDQU Y3, 96(DI); \
	ADDQ    $128, SI; \
	ADDQ    $128, DI; \
	SUBQ    $128, CX; \
	JNZ     loop; \
	VZEROUPPER; \
	RET

// WIDE is LOOP(PLAIN, INS), but in vectors of 512 bits where those pay.
#define WIDE(INS) \
	CMPB      ·hasWide(SB), $0; \
	JEQ       narrow; \
	MOVQ      dst+0(FP), DI; \
	MOVQ      src+8(FP), SI; \
	MOVQ      n+16(FP), CX; \
	PCALIGN   $32; \
wideLoop: \
	VMOVDQU64 (DI), Z16; \
	VMOVDQU64 64(DI), Z17; \
	INS       (SI), Z16, Z16; \
	INS       64(SI), Z17, Z17; \
	VMOVDQU64 Z16, (DI); \
	VMOVDQU64 Z17, 64(DI); \
	ADDQ      $128, SI; \
	ADDQ      $128, DI; \
	SUBQ      $128, CX; \
	JNZ       wideLoop; \
	RET; \
narrow: \
	LOOP(PLAIN, INS)

#define PLAIN(INS, b, a) INS b, a, a

// LESSER and GREATER choose by a signed comparison, for want of a 64-bit minimum in AVX2.
#define LESSER(INS, b, a) \
	VMOVDQU   b, Y4; \
	INS       Y4, a, Y5; \
	VPBLENDVB Y5, Y4, a, a

#define GREATER(INS, b, a) \
	VMOVDQU   b, Y4; \
	INS       a, Y4, Y5; \
	VPBLENDVB Y5, Y4, a, a

// VMINPS and VMINPD return their second operand for a NaN or two zeros. The OR of both orders is
// therefore a NaN if either operand is one, and -0 for zeros of both signs, as with Go's min.
#define FMIN(INS, b, a) \
	VMOVDQU b, Y4; \
	INS     Y4, a, Y5; \
	INS     a, Y4, a; \
	VPOR    Y5, a, a

// FMAX is -min(-a, -b). Y6 holds the sign bits.
#define FMAX(INS, b, a) \
	VPXOR b, Y6, Y7; \
	VPXOR Y6, a, a; \
	FMIN(INS, Y7, a); \
	VPXOR Y6, a, a

TEXT ·add8(SB), NOSPLIT, $0-24
	WIDE(VPADDB)

TEXT ·add16(SB), NOSPLIT, $0-24
	WIDE(VPADDW)

TEXT ·add32(SB), NOSPLIT, $0-24
	WIDE(VPADDD)

TEXT ·add64(SB), NOSPLIT, $0-24
	WIDE(VPADDQ)

TEXT ·mul16(SB), NOSPLIT, $0-24
	WIDE(VPMULLW)

TEXT ·mul32(SB), NOSPLIT, $0-24
	WIDE(VPMULLD)

TEXT ·minInt8(SB), NOSPLIT, $0-24
	WIDE(VPMINSB)

TEXT ·minInt16(SB), NOSPLIT, $0-24
	WIDE(VPMINSW)

TEXT ·minInt32(SB), NOSPLIT, $0-24
	WIDE(VPMINSD)

TEXT ·minUint8(SB), NOSPLIT, $0-24
	WIDE(VPMINUB)

TEXT ·minUint16(SB), NOSPLIT, $0-24
	WIDE(VPMINUW)

TEXT ·minUint32(SB), NOSPLIT, $0-24
	WIDE(VPMINUD)

TEXT ·maxInt8(SB), NOSPLIT, $0-24
	WIDE(VPMAXSB)

TEXT ·maxInt16(SB), NOSPLIT, $0-24
	WIDE(VPMAXSW)

TEXT ·maxInt32(SB), NOSPLIT, $0-24
	WIDE(VPMAXSD)

TEXT ·maxUint8(SB), NOSPLIT, $0-24
	WIDE(VPMAXUB)

TEXT ·maxUint16(SB), NOSPLIT, $0-24
	WIDE(VPMAXUW)

TEXT ·maxUint32(SB), NOSPLIT, $0-24
	WIDE(VPMAXUD)

TEXT ·andBits(SB), NOSPLIT, $0-24
	LOOP(PLAIN, VPAND)

TEXT ·orBits(SB), NOSPLIT, $0-24
	LOOP(PLAIN, VPOR)

TEXT ·xorBits(SB), NOSPLIT, $0-24
	LOOP(PLAIN, VPXOR)

TEXT ·addFloat32(SB), NOSPLIT, $0-24
	WIDE(VADDPS)

TEXT ·addFloat64(SB), NOSPLIT, $0-24
	WIDE(VADDPD)

TEXT ·mulFloat32(SB), NOSPLIT, $0-24
	WIDE(VMULPS)

TEXT ·mulFloat64(SB), NOSPLIT, $0-24
	WIDE(VMULPD)

TEXT ·minInt64(SB), NOSPLIT, $0-24
	LOOP(LESSER, VPCMPGTQ)

TEXT ·maxInt64(SB), NOSPLIT, $0-24
	LOOP(GREATER, VPCMPGTQ)

TEXT ·minFloat32(SB), NOSPLIT, $0-24
	LOOP(FMIN, VMINPS)

TEXT ·minFloat64(SB), NOSPLIT, $0-24
	LOOP(FMIN, VMINPD)

TEXT ·maxFloat32(SB), NOSPLIT, $0-24
	VPCMPEQD Y6, Y6, Y6
	VPSLLD   $31, Y6, Y6
	LOOP(FMAX, VMINPS)

TEXT ·maxFloat64(SB), NOSPLIT, $0-24
	VPCMPEQD Y6, Y6, Y6
	VPSLLQ   $63, Y6, Y6
	LOOP(FMAX, VMINPD)
