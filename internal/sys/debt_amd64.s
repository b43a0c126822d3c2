//go:build !race

#include "textflag.h"

// DEBT leaves the address of this goroutine's flag in AX. The runtime's record of a goroutine takes
// about 512 bytes.
#define DEBT \
	MOVQ (TLS), AX; \
	SHRQ $3, AX; \
	ANDL $(63*64), AX; \
	LEAQ ·debts(SB), CX; \
	ADDQ CX, AX

// func OweFence()
TEXT ·OweFence(SB), NOSPLIT, $0-0
	DEBT
	MOVB $1, (AX)
	CMPL ·indebted(SB), $0
	JEQ  first
	RET

first:
	MOVL $1, ·indebted(SB)
	RET

// func payFence()
TEXT ·payFence(SB), NOSPLIT, $0-0
	DEBT
	CMPB (AX), $0
	JNE  pay
	RET

pay:
	XORL  CX, CX
	XCHGB CX, (AX)
	RET
