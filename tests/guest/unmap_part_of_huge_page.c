/* Leaves a copy in each half of a huge page, and unmaps the second. The kernel splits the page only later. */
#include "guest.h"

#define HUGE_PAGE (512 * PAGE)

int main(void)
{
    uint8_t *huge = (uint8_t *)(1L << 40);

    assert(mmap(huge, HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == huge);
    read_secret(huge);
    memcpy(huge + HUGE_PAGE / 2, huge, SECRET_BYTES);
    assert(munmap(huge + HUGE_PAGE / 2, HUGE_PAGE / 2) == 0);
}
