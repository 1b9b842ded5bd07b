/* Workers that take pages from the allocator in every way, and check what each one holds. */
#include "stress.h"

#include <sys/sysinfo.h>

#define HUGE_PAGE (2 * MIB)

/* Pages that the kernel has promised to zero, after a check that it has. */
static char *checked(char *pages, size_t size)
{
    /* A read would only map the kernel's one page of zeros. */
    for (size_t at = 0; at < size; at += PAGE)
        ((volatile char *)pages)[at] = 0;
    verify_zeros(pages, size);
    return pages;
}

/* Parent and child both write to each page, so that each gets a copy. Then it frees them. */
static void share_with_child(char *pages, size_t size)
{
    uint64_t seed = any_number();
    pid_t child;

    fill(pages, size, seed);
    child = fork();
    for (size_t at = 0; at < size; at += PAGE)
        ((volatile char *)pages)[at] = pages[at];
    nap();
    verify(pages, size, seed);
    if (child == 0)
        _exit(0);
    wait_for_success(child);
    assert(munmap(pages, size) == 0);
    nap();
}

void forks(void)
{
    share_with_child(checked(map_pages(48 * PAGE, MAP_PRIVATE), 48 * PAGE), 48 * PAGE);
}

void huge_pages(void)
{
    char *range = map_pages(2 * HUGE_PAGE, MAP_PRIVATE);
    char *page = range + (-(uintptr_t)range & (HUGE_PAGE - 1));
    uint64_t seed = any_number();

    assert(madvise(page, HUGE_PAGE, MADV_HUGEPAGE) == 0);
    fill(checked(page, HUGE_PAGE), HUGE_PAGE, seed);
    nap();
    verify(page, HUGE_PAGE, seed);
    assert(munmap(range, 2 * HUGE_PAGE) == 0);
    nap();
}

/* It needs two pages in the pool. */
void hugetlb(void)
{
    share_with_child(checked(map_pages(HUGE_PAGE, MAP_PRIVATE | MAP_HUGETLB), HUGE_PAGE), HUGE_PAGE);
}

/* Each round takes slots that the last has freed, and that the kernel is about to overwrite. */
void swap(void)
{
    const size_t size = 64 * PAGE;
    char *pages = map_pages(size, MAP_PRIVATE);
    uint64_t seed = any_number();

    fill(pages, size, seed);
    /* The first time, the pages are written and stay in the swap cache. */
    for (int time = 0; time < 2; time++) {
        assert(madvise(pages, size, MADV_PAGEOUT) == 0);
        nap();
        verify(pages, size, seed);
    }
    assert(munmap(pages, size) == 0);
    nap();
}

/* Takes more than is free, which empties the kernel's pools and swaps the other workers out. */
void pressure(void)
{
    struct sysinfo machine;
    size_t size;
    char *pages;

    assert(sysinfo(&machine) == 0);
    size = machine.freeram + 4 * MIB;
    pages = map_pages(size, MAP_PRIVATE | MAP_NORESERVE);
    for (size_t at = 0; at < size; at += PAGE) {
        fill(pages + at, 64, at);
        verify_zeros(pages + at + PAGE - 64, 64);
    }
    for (size_t at = size; at;) {
        at -= PAGE;
        verify(pages + at, 64, at);
    }
    assert(munmap(pages, size) == 0);
}

/* Data that starts and ends within a page, with holes on both sides. */
static void file_in_memory(const char *path)
{
    const size_t hole = PAGE + 1000, size = 16 * PAGE, whole = 20 * PAGE;
    static uint64_t data[20 * PAGE / 8];
    int file = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    uint64_t seed = any_number();

    fill(data, size, seed);
    assert(pwrite(file, data, size, hole) == size && ftruncate(file, whole) == 0);
    nap();
    assert(pread(file, data, whole, 0) == whole);
    verify_zeros(data, hole);
    verify((char *)data + hole, size, seed);
    verify_zeros((char *)data + hole + size, whole - hole - size);
    assert(close(file) == 0 && unlink(path) == 0);
    nap();
}

void tmpfs(void)
{
    file_in_memory("/tmp/stress");
}

void ramfs(void)
{
    file_in_memory("/ramfs/stress");
}

/* The read goes into pages that nobody has zeroed. */
void disk(void)
{
    static uint64_t data[32 * PAGE / 8];
    int file = open("/dev/sdb", O_RDWR);
    uint64_t seed = any_number();

    fill(data, sizeof(data), seed);
    assert(write(file, data, sizeof(data)) == sizeof(data) && fsync(file) == 0);
    assert(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
    nap();
    assert(pread(file, data, sizeof(data), 0) == sizeof(data) && close(file) == 0);
    verify(data, sizeof(data), seed);
}

/* The module checks its own buffers, and fails the write if one is wrong. */
void kefence(void)
{
    write_file("/proc/test_kefence/correct_use", "data");
    nap();
}
