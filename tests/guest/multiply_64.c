#include "guest.h"

#define FACTOR UINT64_C(0x9e3779b97f4a7c15)

int main(void)
{
    uint8_t secret[SECRET_BYTES];
    uint64_t operand = 0, product[2];

    read_secret(secret);
    memcpy((uint8_t *)&operand + 5, &secret[9], 1);

    asm volatile("mulq %3" : "=a"(product[0]), "=d"(product[1]) : "a"(FACTOR), "m"(operand) : "cc");
    assert(product[0] == operand * FACTOR && product[1] != 0);
    emit(product, 16);

    asm volatile("imulq %3" : "=a"(product[0]), "=d"(product[1]) : "a"(FACTOR), "m"(operand) : "cc");
    emit(product, 16);

    asm volatile("imul %2, %0" : "=r"(product[0]) : "0"(FACTOR), "m"(operand) : "cc");
    emit(product, 8);

    /* The high half replaces a tainted rdx. */
    asm volatile("mul %3" : "=a"(product[0]), "=d"(product[1])
                 : "a"(FACTOR), "r"(FACTOR), "d"(operand) : "cc");
    emit(product, 16);
}
