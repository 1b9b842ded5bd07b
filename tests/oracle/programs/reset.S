/* Bochs's whole BIOS: from reset to protected mode, then into boot.S. */

        .intel_syntax noprefix
        .set ROM, 0xf0000
        .set PROGRAM, 0x100000

        .code16
start:
        lgdt cs:[table_pointer - start]
        mov eax, 0x11
        mov cr0, eax
        /* A far jump with a 32-bit offset. */
        .byte 0x66, 0xea
        .long PROGRAM
        .word 8

table:
        .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
table_pointer:
        .word table_pointer - table - 1
        .long ROM + table - start

        .org 0xfff0
        jmp start
        .org 0x10000
