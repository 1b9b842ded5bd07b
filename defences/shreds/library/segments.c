/* SPDX-License-Identifier: MIT-0 */
/*
 * A pool's pages. memfd_secret keeps them from the kernel's own reads, from swap and from core
 * dumps, and the pool's key keeps them from the process.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "library.h"

enum { RESERVATION = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

static void protect(const struct segment *segment, int key)
{
    int access = key == NO_KEY ? PROT_NONE : PROT_READ | PROT_WRITE;

    if (pkey_mprotect(segment->start, segment->size, access, key == NO_KEY ? 0 : key))
        shreds_fail("cannot protect a pool: %s", strerror(errno));
}

void shreds_protect(const struct pool *pool)
{
    for (const struct segment *segment = pool->segments; segment; segment = segment->next)
        protect(segment, pool->key);
}

/*
 * Faults each page in through a system call, where a page that the kernel refuses is an error and
 * not a SIGBUS in the shred. glibc's getrandom may not enter the kernel, so the raw call is used.
 */
static bool populate(char *start, size_t size)
{
    for (char *page = start; page < start + size; page += SHRED_PAGE) {
        if (syscall(SYS_getrandom, page, 1L, GRND_INSECURE) != 1) {
            errno = ENOMEM;
            return false;
        }
    }
    return true;
}

static bool map_secret(char *start, size_t size)
{
    int file = syscall(SYS_memfd_secret, O_CLOEXEC);

    if (file < 0 && (errno == ENOSYS || errno == EPERM))
        shreds_fail("memfd_secret is not to be had: it needs CONFIG_SECRETMEM, secretmem.enable=1 "
                    "before Linux 6.5, and no seccomp rule against it");
    if (file < 0)
        return false;
    bool is_mapped = !ftruncate(file, size) &&
                     mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED &&
                     !madvise(start, size, MADV_DONTFORK) && populate(start, size);
    close(file);
    return is_mapped;
}

char *shreds_grow(struct pool *pool, size_t size, int count)
{
    size_t stride = size + SHRED_PAGE, span = count * stride + SHRED_PAGE;
    char *reserved = mmap(NULL, span, PROT_NONE, RESERVATION, -1, 0);

    if (reserved == MAP_FAILED)
        return NULL;
    struct segment *segments = calloc(count, sizeof *segments);
    bool is_mapped = segments;
    for (int i = 0; is_mapped && i < count; i++) {
        segments[i] = (struct segment){ .start = reserved + SHRED_PAGE + i * stride, .size = size };
        is_mapped = map_secret(segments[i].start, size);
    }
    if (!is_mapped) {
        free(segments);
        munmap(reserved, span);
        return NULL;
    }
    for (int i = 0; i < count; i++) {
        protect(&segments[i], pool->key);
        segments[i].next = pool->segments;
        pool->segments = &segments[i];
    }
    return segments[0].start;
}

/* Without this, a stale pointer into the pool would reach whatever is mapped there next. */
void shreds_block_addresses(const struct pool *pool)
{
    for (const struct segment *segment = pool->segments; segment; segment = segment->next) {
        if (mmap(segment->start, segment->size, PROT_NONE, RESERVATION | MAP_FIXED, -1, 0) == MAP_FAILED)
            shreds_fail("cannot keep a child away from its parent's pool: %s", strerror(errno));
    }
}
