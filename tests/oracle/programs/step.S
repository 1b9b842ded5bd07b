/* Runs one case's code between a state and the next. */
#include "machine.h"

        .intel_syntax noprefix
        .globl step, finish, before, after, trap

/* Calls `action` with each general register but rsp, and its offset. */
.macro each_general action
        .set position, GENERAL
        .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
        .if position - STACK_POINTER
        \action \name, position
        .endif
        .set position, position + 8
        .endr
.endm

.macro load name, at
        mov \name, [before + \at]
.endm

.macro save name, at
        mov [after + \at], \name
.endm

        .text
step:
        .irp name, rbx, rbp, r12, r13, r14, r15
        push \name
        .endr
        mov [own_stack], rsp
        mov [code], rdi
        frstor [before + X87_ENVIRONMENT]
        ldmxcsr [before + MXCSR]
        .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        vmovdqa ymm\number, [before + VECTORS + 32 * \number]
        .endr
        push qword ptr [before + FLAGS]
        popfq
        mov rsp, [before + STACK_POINTER]
        each_general load
        jmp qword ptr [code]

finish:
        mov rsp, [own_stack]
        push QUIET_FLAGS
        popfq
        each_general save
        .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        vmovdqa [after + VECTORS + 32 * \number], ymm\number
        .endr
        fnsave [after + X87_ENVIRONMENT]
        /* Status words are not compared. */
        vpxor xmm0, xmm0, xmm0
        vmovdqu [after + X87_ENVIRONMENT], xmm0
        vmovdqu [after + X87_STACK - 16], xmm0
        .irp name, r15, r14, r13, r12, rbp, rbx
        pop \name
        .endr
        ret

        .bss
        .balign 4096
before: .skip LARGEST_STATE
after:  .skip LARGEST_STATE
        .balign 4096
own_stack: .skip 8
code:   .skip 8
trap:   .skip 2

        .section .note.GNU-stack, "", @progbits
