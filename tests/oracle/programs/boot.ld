SECTIONS {
    . = 0x100000;
    .text : { *(.text.start) *(.text*) *(.rodata*) }
    /* Apart from the code, or each store would make Bochs decode it again. */
    .data ALIGN(4096) : { *(.data*) *(.bss*) }
    /DISCARD/ : { *(.note*) *(.eh_frame) *(.comment) }
}
ASSERT(. <= 0x120000, "the program must fit in one block of Bochs's memory")
