/* SPDX-License-Identifier: MIT-0 */
#include "../layout.h"

/* x87 and MMX, SSE, AVX, the three parts of AVX-512, and APX. The CPU ignores those that it lacks. */
#define CLEARED_STATE 0x800e7

	.text
	.globl	shreds_switch
	.hidden	shreds_switch
	.type	shreds_switch, @function
/* void shreds_switch(void *frame, void (*body)(void *frame), char *top) */
shreds_switch:
	.cfi_startproc
	pushq	%rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	movq	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	/* The caller's frame pointer is saved with the copies of return addresses, where no overflow reaches. */
	leaq	-16(%rdx), %rsp
	movq	%rbp, -SHRED_SHADOW_DISTANCE(%rsp)
	call	*%rsi
	movq	-SHRED_SHADOW_DISTANCE(%rsp), %rbp

	/* The body has restored the callee-saved registers. Clear all the others. */
	stmxcsr	(%rsp)
	fnstcw	4(%rsp)
	movl	$CLEARED_STATE, %eax
	xorl	%edx, %edx
	xrstor	initial_state(%rip)
	ldmxcsr	(%rsp)
	fldcw	4(%rsp)
	.irp	register, eax, ecx, esi, edi, r8d, r9d, r10d, r11d
	xorl	%\register, %\register
	.endr

	leave
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
	.size	shreds_switch, . - shreds_switch

/* The header of this XSAVE area marks no component as saved, so XRSTOR resets them all. */
	.section .rodata
	.balign	64
initial_state:
	.zero	24
	.long	0x1f80
	.zero	4096 - 28

	.section .note.GNU-stack, "", @progbits
