//go:build !race

#include "textflag.h"

// FLAG leaves the address of this goroutine's flag in AX. The runtime's record of a goroutine takes
// about 512 bytes.
#define FLAG \
	MOVQ (TLS), AX; \
	SHRQ $3, AX; \
	ANDL $(63*64), AX; \
	LEAQ ·deferred(SB), CX; \
	ADDQ CX, AX

// func DeferFence()
TEXT ·DeferFence(SB), NOSPLIT, $0-0
	FLAG
	MOVB $1, (AX)
	CMPL ·everDeferred(SB), $0
	JEQ  first
	RET

first:
	MOVL $1, ·everDeferred(SB)
	RET

// func runDeferredFence()
TEXT ·runDeferredFence(SB), NOSPLIT, $0-0
	FLAG
	CMPB (AX), $0
	JNE  pay
	RET

pay:
	XORL  CX, CX
	XCHGB CX, (AX)
	RET
