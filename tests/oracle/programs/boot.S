/* In Bochs: from protected mode to ring 3 of long mode, with as little as user code needs. */
#include "machine.h"

        .intel_syntax noprefix
        .set PRESENT_TO_USER, 7
        .set LARGE_PAGE, 0x80
        .set LARGE_PAGES, 128
        /* PAE, OSFXSR, OSXMMEXCPT, FSGSBASE, OSXSAVE and PKE. */
        .set CR4_BITS, 1 << 5 | 1 << 9 | 1 << 10 | 1 << 16 | 1 << 18 | 1 << 22
        .set EFER, 0xc0000080
        .set STAR, 0xc0000081
        .set LSTAR, 0xc0000082
        .set TASK_STATE, 0x40
        .set VECTOR_COUNT, 32
        .set HANDLER_SIZE, 16

        .section .text.start, "ax"
        .globl _start
        .code32
_start:
        mov eax, 0x10
        mov ds, eax
        mov ss, eax
        /*
         * Bochs loads a file as one piece, but gives out its memory in blocks as they are first
         * touched. Touching the plan's in order makes the two agree.
         */
        mov esi, PLAN
1:      mov eax, [esi]
        add esi, 4096
        cmp esi, ANSWERS
        jne 1b
        /* Silences both interrupt controllers. */
        mov al, 0xff
        out 0x21, al
        out 0xa1, al
        mov eax, CR4_BITS
        mov cr4, eax
        mov eax, offset top_table
        mov cr3, eax
        mov ecx, EFER
        mov eax, 0x101
        xor edx, edx
        wrmsr
        mov eax, 0x80000033
        mov cr0, eax
        lgdt [segments_pointer]
        jmp KERNEL_CODE:long_mode

        .code64
long_mode:
        mov esp, offset kernel_stack
        xor ecx, ecx
        mov eax, 7
        xsetbv
        mov ecx, STAR
        mov edx, (USER_CODE - 16) << 16 | KERNEL_CODE
        wrmsr
        mov ecx, LSTAR
        mov eax, offset no_such_call
        xor edx, edx
        wrmsr

        mov eax, offset task_state
        mov [segments + TASK_STATE + 2], ax
        shr eax, 16
        mov [segments + TASK_STATE + 4], al
        mov eax, TASK_STATE
        ltr ax

        mov edi, offset gates
        mov edx, offset handlers
1:      mov [rdi], dx
        mov dword ptr [rdi + 2], 0xee00 << 16 | KERNEL_CODE
        mov eax, edx
        shr eax, 16
        mov [rdi + 6], ax
        add edx, HANDLER_SIZE
        add edi, 16
        cmp edi, offset gates + 16 * VECTOR_COUNT
        jne 1b
        lidt [gates_pointer]

        push USER_DATA
        push offset user_stack
        push QUIET_FLAGS
        push USER_CODE
        push offset user_mode
        iretq

user_mode:
        mov eax, USER_DATA
        mov ds, eax
        mov es, eax
        call answer_all
        /* The debugger stops here, and saves rax bytes of answers. */
        xchg bx, bx

no_such_call:
        mov rax, -38
        sysretq

        .balign HANDLER_SIZE
handlers:
        .set vector, 0
        .rept VECTOR_COUNT
        mov word ptr [trap], vector + 1
        jmp resume
        .balign HANDLER_SIZE
        .set vector, vector + 1
        .endr

/* Goes on at `finish`, and undoes whatever might keep that from running. */
resume:
        push rax
        push rcx
        push rdx
        xor eax, eax
        xor ecx, ecx
        xor edx, edx
        wrpkru
        pop rdx
        pop rcx
        pop rax
        push USER_DATA
        push 0
        push QUIET_FLAGS
        push USER_CODE
        push offset finish
        iretq

        .data
        .balign 4096
top_table:
        .quad gigabytes + PRESENT_TO_USER
        .balign 4096
gigabytes:
        .quad low_memory + PRESENT_TO_USER, window_directory + PRESENT_TO_USER
        .balign 4096
low_memory:
        .set address, 0
        .rept LARGE_PAGES
        .quad address + LARGE_PAGE + PRESENT_TO_USER
        .set address, address + 0x200000
        .endr
        .balign 4096
window_directory:
        .skip 8 * (WINDOW_PAGE >> 21 & 511)
        .quad window_table + PRESENT_TO_USER
        .balign 4096
window_table:
        .quad window + PRESENT_TO_USER
        .balign 4096

/* As in Linux, so that a selector means the same in both machines. */
segments:
        .quad 0, 0, 0x00af9b000000ffff, 0x00cf93000000ffff
        .quad 0x00cffb000000ffff, 0x00cff3000000ffff, 0x00affb000000ffff, 0
        .quad 0x0000890000000067, 0
segments_pointer:
        .word segments_pointer - segments - 1
        .quad segments
gates_pointer:
        .word 16 * VECTOR_COUNT - 1
        .quad gates
task_state:
        .long 0
        .quad kernel_stack
        .skip 90
        /* No I/O bitmap. */
        .word 0xffff

        .bss
        .balign 4096
window: .skip 4096
gates:  .skip 4096
        .skip 4096
kernel_stack:
        .skip 65536
user_stack:

        .section .note.GNU-stack, "", @progbits
