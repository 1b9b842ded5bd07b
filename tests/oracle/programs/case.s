# The frame around each form of the catalogue. plan.rs appends the forms.

        .intel_syntax noprefix

.macro begin slot
        .org \slot * CODE_SIZE
.endm

.macro end
        jmp qword ptr [FINISH_POINTER]
.endm

# A far return changes the mode. rbp and eight bytes of the stack are lost on the way.
.macro enter_32_bit
        lea ebp, [rip + 8f]
        mov [rsp - 8], ebp
        mov dword ptr [rsp - 4], 0x23
        sub rsp, 8
        retfd
8:      .code32
.endm

.macro leave_32_bit
        push 0x33
        call 8f
8:      add dword ptr [esp], 9f - 8b
        retf
9:      .code64
.endm

