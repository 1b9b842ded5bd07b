/* Makes a key, declares it, and sends its page to swap. It then copies a byte that it had put aside. */
#define _GNU_SOURCE
#include <linger.h>
#include <sys/mman.h>
#include <sys/random.h>

#define PAGE 4096

char key[PAGE] __attribute__((aligned(PAGE)));
volatile char aside, copied;

__attribute__((noipa)) static void copy_one_byte(void)
{
    copied = aside;
}

int main(void)
{
    unsigned char is_resident = 1;

    if (getrandom(key, 100, 0) != 100)
        return 1;
    linger_taint(key, 100, "key");
    key[200] = 'K';
    aside = key[80];
    if (madvise(key, PAGE, MADV_PAGEOUT))
        return 2;
    /* The page stays in the swap cache until RAM runs short. */
    while (is_resident & 1) {
        mmap(NULL, 256 * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        mincore(key, PAGE, &is_resident);
    }
    copy_one_byte();
    return 0;
}
