/*
 * Gives back memory that holds the secret from /etc/key, in one way in each function. With the
 * argument `wipe`, each function wipes the secret first. With `heap`, only the heap is used. With
 * `serve`, the program waits for a line on standard input, and then frees it.
 */
#include "guest.h"
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/shm.h>

#define CASE static __attribute__((noipa)) void
#define LARGE (1 << 20)

static bool wipes;

/* The kernel copies the secret, so that it passes through none of our registers. */
static __attribute__((noipa)) void *keep(void *start, size_t offset)
{
    int key = open("/etc/key", O_RDONLY);

    assert(start && start != MAP_FAILED);
    assert(read(key, (char *)start + offset, SECRET_BYTES) == SECRET_BYTES && close(key) == 0);
    return start;
}

static __attribute__((noipa)) void *used(void *start, size_t offset)
{
    keep(start, offset);
    if (wipes)
        explicit_bzero((char *)start + offset, SECRET_BYTES);
    return start;
}

static void *map(size_t size, int flags)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

/* The allocator's own pointers overwrite all of this copy. */
CASE under_links(void)
{
    free(used(malloc(SECRET_BYTES), 0));
}

/* The second call gives back the same old bytes, and is not to blame. */
CASE freed_and_reused(void)
{
    free(used(malloc(200), 100));
    free(memset(malloc(200), 0, 8));
}

CASE moved(void)
{
    char *block = keep(malloc(300), 100), *fence = malloc(300);

    if (wipes)
        explicit_bzero(block, 300);
    assert(fence && (block = realloc(block, 3000)));
    explicit_bzero(block, 3000);
}

CASE shrunk(void)
{
    assert(realloc(used(malloc(900), 800), 64));
}

/* None of these calls gives the secret back. */
CASE kept_by_realloc(void)
{
    char *small = keep(malloc(5000), 0), *large = keep(malloc(LARGE), 5 * PAGE);
    volatile size_t too_much = SIZE_MAX / 4;

    assert((small = realloc(small, 3000)) && (small = realloc(small, 4500)));
    assert(!realloc(keep(large, 5 * PAGE), too_much));
    explicit_bzero(small, SECRET_BYTES);
    explicit_bzero(large + 5 * PAGE, SECRET_BYTES);

    assert((large = realloc(keep(malloc(LARGE), 5 * PAGE), 64 * LARGE)));
    explicit_bzero(large + 5 * PAGE, SECRET_BYTES);
}

/* This is one release, though `free` calls `munmap`, and that frees the page. */
CASE large_block(void)
{
    free(used(malloc(LARGE), 5 * PAGE));
}

CASE freed_in_both_processes(void)
{
    char *block = used(malloc(700), 100);
    pid_t child = fork();

    free(block);
    if (child == 0)
        _exit(0);
    wait_for_success(child);
}

CASE unmapped(void)
{
    size_t sparse = 1UL << 36;

    assert(munmap(used(map(sparse, MAP_PRIVATE | MAP_NORESERVE), sparse / 2 - 8), sparse) == 0);
}

CASE unmapped_shared(void)
{
    assert(munmap(used(map(PAGE, MAP_SHARED), 0), PAGE) == 0);
}

/* The child's call frees nothing. The parent's does, though it has never touched the page. */
CASE unmapped_by_both(void)
{
    char *page = map(PAGE, MAP_SHARED);
    pid_t child = fork();

    if (child == 0)
        _exit(munmap(keep(page, 0), PAGE));
    wait_for_success(child);
    if (wipes)
        explicit_bzero(page, SECRET_BYTES);
    assert(munmap(page, PAGE) == 0);
}

/* The first page keeps the second from being freed, but nobody can reach that one any more. */
CASE unmapped_in_part(void)
{
    assert(munmap((char *)used(map(2 * PAGE, MAP_SHARED), PAGE) + PAGE, PAGE) == 0);
}

static void *map_file(int file)
{
    assert(ftruncate(file, 2 * PAGE) == 0);
    return used(used(mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 0), PAGE);
}

CASE closed_memfd(void)
{
    int file = memfd_create("key", 0);

    assert(munmap(map_file(file), 2 * PAGE) == 0 && close(file) == 0);
}

CASE truncated_memfd(void)
{
    int file = memfd_create("key", 0);

    map_file(file);
    assert(ftruncate(file, PAGE) == 0 && ftruncate(file, 0) == 0);
}

CASE unlinked_posix_shm(void)
{
    int file = shm_open("/key", O_RDWR | O_CREAT, 0600);
    void *pages = map_file(file);

    assert(shm_unlink("/key") == 0 && close(file) == 0 && munmap(pages, 2 * PAGE) == 0);
}

CASE detached_system_v_shm(void)
{
    int id = shmget(IPC_PRIVATE, PAGE, 0600);
    void *page = used(shmat(id, NULL, 0), 0);

    assert(shmctl(id, IPC_RMID, NULL) == 0 && shmdt(page) == 0);
}

/* A file in memory that nobody maps is outside the program. */
CASE deleted_file(void)
{
    char *secret = keep(map(PAGE, MAP_PRIVATE), 0);
    int file = shm_open("/file", O_RDWR | O_CREAT, 0600);

    assert(write(file, secret, SECRET_BYTES) == SECRET_BYTES && close(file) == 0 && shm_unlink("/file") == 0);
    explicit_bzero(secret, SECRET_BYTES);
}

CASE remapped(void)
{
    assert(mremap(used(map(2 * PAGE, MAP_PRIVATE), PAGE), 2 * PAGE, PAGE, 0) != MAP_FAILED);
}

/* The new mapping gets the old page, and zeroes it, before the call returns. */
CASE mapped_over(void)
{
    void *page = used(map(PAGE, MAP_PRIVATE), 0);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE;

    assert(mmap(page, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) == page);
}

CASE lowered_break(void)
{
    used(sbrk(3 * PAGE), 2 * PAGE);
    assert(sbrk(-3 * PAGE) != (void *)-1);
}

CASE not_needed(void)
{
    assert(madvise(used(map(PAGE, MAP_PRIVATE), 0), PAGE, MADV_DONTNEED) == 0);
}

CASE lazily_freed(void)
{
    assert(madvise(used(map(PAGE, MAP_PRIVATE), 0), PAGE, MADV_FREE) == 0);
}

/* Neither do these. */
CASE kept_by_the_kernel(void)
{
    char *locked = keep(map(PAGE, MAP_PRIVATE | MAP_LOCKED), 0);
    char *file = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_POPULATE, open("/etc/key", O_RDONLY), 0);

    assert(madvise(locked, PAGE, MADV_DONTNEED) == -1 && errno == EINVAL);
    explicit_bzero(locked, SECRET_BYTES);
    assert(file != MAP_FAILED && munmap(file, PAGE) == 0);
}

CASE serve(void)
{
    char *line = malloc(200);

    read_secret(line + 100);
    free(line);
    pause();
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";

    if (strcmp(mode, "serve") == 0)
        serve();
    wipes = strcmp(mode, "wipe") == 0;
    assert(mallopt(M_MMAP_THRESHOLD, LARGE / 2));
    under_links();
    freed_and_reused();
    moved();
    shrunk();
    kept_by_realloc();
    freed_in_both_processes();
    if (strcmp(mode, "heap") == 0)
        return 0;
    large_block();
    unmapped();
    unmapped_shared();
    unmapped_by_both();
    unmapped_in_part();
    closed_memfd();
    truncated_memfd();
    unlinked_posix_shm();
    detached_system_v_shm();
    deleted_file();
    remapped();
    mapped_over();
    lowered_break();
    not_needed();
    lazily_freed();
    kept_by_the_kernel();
}
