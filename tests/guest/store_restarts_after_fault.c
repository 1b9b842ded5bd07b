/* The handler shows the 8 bytes before a page that the store may not write, and then allows it. */
#include "guest.h"

static uint8_t *border;

static void on_fault(int signal, siginfo_t *info, void *context)
{
    emit(border - 8, 8);
    assert(mprotect(border, PAGE, PROT_READ | PROT_WRITE) == 0);
}

static void lay_trap(void)
{
    border = page_border();
    assert(mprotect(border, PAGE, PROT_NONE) == 0);
}

int main(void)
{
    uint64_t secret[2];
    void *from = secret, *to;
    size_t count = SECRET_BYTES;

    read_secret(secret);
    handle(SIGSEGV, on_fault);

    /* One store writes nothing until it can write all. */
    lay_trap();
    asm volatile("mov %0, -3(%1)" : : "r"(secret[0]), "r"(border) : "memory");
    assert(!memcmp(border - 3, secret, 8));
    emit(border - 3, 8);

    /* A string store keeps what it has written. */
    lay_trap();
    to = border - 5;
    asm volatile("rep movsb" : "+S"(from), "+D"(to), "+c"(count) : : "memory");
    assert(!memcmp(border - 5, secret, 16));
    emit(border - 5, 16);

    /* The register that an exchange gives up must still hold its tags for the second try. */
    lay_trap();
    asm volatile("xchg %0, -3(%1)" : "+r"(secret[1]) : "r"(border) : "memory");
    assert(secret[1] == 0);
    emit(border - 3, 8);
    emit(&secret[1], 8);
}
