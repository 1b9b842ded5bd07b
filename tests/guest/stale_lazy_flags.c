/* QEMU keeps an instruction's operands to compute its flags later. Their taint must not leak. */
#include "guest.h"

#define EMIT_AFTER_ADD(instructions)                                                    \
    do {                                                                                \
        uint64_t sum = secret[0], result = 1;                                           \
        asm volatile("add %2, %0; " instructions                                        \
                     : "+&r"(sum), "+&a"(result) : "r"(secret[1]) : "cc", "memory");    \
        emit(&result, 8);                                                               \
    } while (0)

int main(void)
{
    uint64_t secret[2];

    read_secret(secret);
    EMIT_AFTER_ADD("adc $0, %1");
    EMIT_AFTER_ADD("sbb %1, %1");
    EMIT_AFTER_ADD("setc %%al");
    EMIT_AFTER_ADD("lahf");
    EMIT_AFTER_ADD("rcl $1, %1");
    /* A new block finds the operands in memory. */
    EMIT_AFTER_ADD("jmp 1f; 1: adc $0, %1");
    EMIT_AFTER_ADD("inc %1; jmp 1f; 1: adcx %1, %1; adox %1, %1");
    EMIT_AFTER_ADD("lea -128(%%rsp), %%rsp; pushf; pop %1; lea 128(%%rsp), %%rsp");
    /* Reading the flags leaves the sum its own taint. */
    EMIT_AFTER_ADD("setc %%al; mov %0, %1");
}
