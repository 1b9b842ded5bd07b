/*
 * Maps /etc/key privately, makes the kernel copy the page, and gives the copy back in each way. With
 * the argument `wipe`, it wipes each copy first. It also gives back memory that no default check
 * counts. No snapshot sees any of this, because the pages are reused.
 */
#include "life.h"

#define WAY static __attribute__((noipa)) void

static char *private_copy(const char *path, size_t size)
{
    char *pages = map(size, MAP_PRIVATE, open(path, O_RDONLY));

    pages[size - 1] = 0;
    return pages;
}

static char *used_copy(void)
{
    char *page = private_copy("/etc/key", PAGE);

    wipe_if_told(page);
    return page;
}

static char *filled(char *page)
{
    assert(read(open("/etc/key", O_RDONLY), page, SECRET_BYTES) == SECRET_BYTES);
    return page;
}

WAY unmapped(void)
{
    assert(munmap(used_copy(), PAGE) == 0);
}

WAY mapped_over(void)
{
    assert(mmap(used_copy(), PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
}

WAY not_needed(void)
{
    assert(madvise(used_copy(), PAGE, MADV_DONTNEED) == 0);
}

/* The program has put this secret in the page itself, as in a library's data before `dlclose`. */
WAY shrunk(void)
{
    char *pages = private_copy("/proc/self/exe", 2 * PAGE);

    wipe_if_told(filled(pages + PAGE));
    assert(mremap(pages, 2 * PAGE, PAGE, 0) == pages);
}

/* One call gives back a file's copy and anonymous memory. */
WAY with_neighbour(void)
{
    char *pages = filled(map(2 * PAGE, MAP_PRIVATE, -1));

    assert(mremap(used_copy(), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, pages + PAGE) != MAP_FAILED);
    assert(munmap(pages, 2 * PAGE) == 0);
}

WAY of_dev_zero(void)
{
    assert(munmap(filled(private_copy("/dev/zero", PAGE)), PAGE) == 0);
}

/* The parent still has the page that the child gives up, and wipes it. */
WAY left_to_parent(void)
{
    char *page = private_copy("/etc/key", PAGE);
    pid_t child = fork();

    if (child == 0)
        _exit(munmap(page, PAGE));
    wait_for_success(child);
    wipe(page);
}

int main(int count, char **words)
{
    is_wiping = count > 1 && strcmp(words[1], "wipe") == 0;
    unmapped();
    mapped_over();
    not_needed();
    shrunk();
    with_neighbour();
    of_dev_zero();
    left_to_parent();
    reuse_free_pages();
}
