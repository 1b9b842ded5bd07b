#include <stddef.h>

void wipe(void *start, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)start)[i] = 0;
#ifdef MENDED
    __asm__ volatile("" : : "r"(start) : "memory");
#endif
}
