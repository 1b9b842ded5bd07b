/* Reads a secret from /etc/key into some pages, and gives them back in ways that Linux 6.12 refuses. */
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define PAGE 4096
#define GUARD_INSTALL 102
#define CASE static __attribute__((noipa)) void

static void *page_with_secret(void)
{
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert(read(open("/etc/key", O_RDONLY), page, PAGE) > 0);
    return page;
}

CASE guarded(void)
{
    madvise(page_with_secret(), PAGE, GUARD_INSTALL);
}

CASE advised_by_vector(void)
{
    struct iovec ranges[] = { { page_with_secret(), PAGE }, { page_with_secret(), PAGE } };

    syscall(SYS_process_madvise, syscall(SYS_pidfd_open, getpid(), 0), ranges, 2, MADV_DONTNEED, 0);
}

int main(void)
{
    guarded();
    advised_by_vector();
}
