/* Reads the secret, and touches other memory until its page has gone to swap. Then traps, and prints it. */
#include "guest.h"

static void on_trap(int signal, siginfo_t *info, void *context)
{
}

int main(void)
{
    uint8_t *page = page_border(), *secret = page + PAGE - SECRET_BYTES, is_resident = 1;

    read_secret(secret);
    while (is_resident & 1) {
        /* Linux drops a page of zeros without writing it. */
        for (int i = 0; i < 64; i++) {
            page_border()[0] = 1;
        }
        assert(mincore(page, PAGE, &is_resident) == 0);
    }
    handle(SIGTRAP, on_trap);
    asm volatile("int3");
    emit(secret, SECRET_BYTES);
}
