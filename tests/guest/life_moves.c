/* The ways in which the kernel copies or moves a process's page. See life.h. */
#include "life.h"

#include <sys/mount.h>
#include <sys/stat.h>

#define HUGE_PAGE (2 << 20)
#define COLLAPSE 25
#define SOFT_OFFLINE 101

/* The number of the physical page at this address, or 0 if there is none. */
static uint64_t frame_of(char *address)
{
    int file = open("/proc/self/pagemap", O_RDONLY);
    uint64_t entry;

    assert(pread(file, &entry, 8, (uintptr_t)address / PAGE * 8) == 8 && close(file) == 0);
    return entry >> 63 ? entry << 9 >> 9 : 0;
}

static void give_back(char *secret)
{
    wipe_if_told(secret);
    assert(munmap(secret, PAGE) == 0);
}

static __attribute__((noipa)) void load_and_free(void)
{
    char *block = malloc(64);

    assert(read(STDIN_FILENO, block + 32, SECRET_BYTES) == SECRET_BYTES);
    wipe_if_told(block + 32);
    free(block);
}

/* The write to a neighbour of the freed block makes the kernel copy the page. */
static void copy_on_write(void)
{
    volatile char *neighbour = malloc(200);
    int gate[2];

    load_and_free();
    assert(pipe(gate) == 0);
    pid_t child = fork();
    if (child == 0) {
        wait_at(gate);
        _exit(0);
    }
    *neighbour = 1;
    open_gate(gate);
    wait_for_success(child);
    reuse_free_pages();
}

static char *aligned_area(int advice)
{
    char *area = (char *)(((uintptr_t)map(2 * HUGE_PAGE, MAP_PRIVATE, -1) + HUGE_PAGE - 1) & -HUGE_PAGE);

    /* Linux turns huge pages off in a machine with little RAM. */
    put("/sys/kernel/mm/transparent_hugepage/enabled", "madvise");
    assert(madvise(area, HUGE_PAGE, advice) == 0);
    return area;
}

static void transparent_huge_page(void)
{
    char *area = aligned_area(MADV_HUGEPAGE), *secret = with_secret(area + 5 * PAGE);

    assert(frame_of(secret) == frame_of(area) + 5);
    give_back(secret);
}

static void hugetlb(void)
{
    put("/proc/sys/vm/nr_hugepages", "2");
    char *secret = with_secret(map(HUGE_PAGE, MAP_PRIVATE | MAP_HUGETLB, -1));
    wipe_if_told(secret);
    assert(munmap(secret, HUGE_PAGE) == 0);
}

static char *collapsed(void)
{
    char *area = with_secret(aligned_area(MADV_NOHUGEPAGE));

    assert(madvise(area, HUGE_PAGE, MADV_HUGEPAGE) == 0 && madvise(area, HUGE_PAGE, COLLAPSE) == 0);
    return area;
}

/* The small page keeps the secret, whatever the program does. */
static void collapse(void)
{
    give_back(collapsed());
}

static void collapse_and_reuse(void)
{
    char *secret = collapsed();

    reuse_free_pages();
    give_back(secret);
}

static void collapse_in_background(void)
{
    char *area = with_secret(aligned_area(MADV_NOHUGEPAGE));
    uint64_t frame = frame_of(area);

    put("/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs", "10");
    assert(madvise(area, HUGE_PAGE, MADV_HUGEPAGE) == 0);
    while (frame_of(area) == frame)
        usleep(10000);
    give_back(area);
}

/* The kernel retires the old page for good, with the secret in it. */
static void migrate(void)
{
    char *secret = with_secret(private_page());
    uint64_t frame = frame_of(secret);

    assert(madvise(secret, PAGE, SOFT_OFFLINE) == 0 && frame_of(secret) != frame);
    give_back(secret);
}

/* KSM merges the two pages, and a write to either then makes a new copy. */
static void same_page_merging(void)
{
    char *pages = map(2 * PAGE, MAP_PRIVATE, -1);

    with_secret(pages);
    with_secret(pages + PAGE);
    put("/sys/kernel/mm/ksm/run", "1");
    assert(madvise(pages, 2 * PAGE, MADV_MERGEABLE) == 0);
    while (frame_of(pages) != frame_of(pages + PAGE))
        usleep(10000);
    put("/sys/kernel/mm/ksm/run", "0");
    wipe(pages);
    give_back(pages + PAGE);
}

static char *paged_out(char *page)
{
    assert(madvise(page, PAGE, MADV_PAGEOUT) == 0 && frame_of(page) == 0);
    usleep(10000);
    return page;
}

/* Also drops the page from the swap cache, so that it has to be read back from the disk. */
static char *evicted(char *page)
{
    unsigned char is_resident;

    mkdir("/root/cgroups", 0700);
    mount("none", "/root/cgroups", "cgroup2", 0, NULL);
    int reclaim = open("/root/cgroups/memory.reclaim", O_WRONLY);
    paged_out(page);
    while (mincore(page, PAGE, &is_resident) == 0 && is_resident)
        assert(write(reclaim, "1M", 2) == 2);
    return page;
}

static void swapped_out_in_child(void)
{
    pid_t child = fork();

    if (child == 0)
        return wipe_if_told(evicted(with_secret(private_page())));
    wait_for_success(child);
    reuse_free_pages();
}

static void swapped_out_and_unmapped(void)
{
    give_back(evicted(with_secret(private_page())));
}

static void swapped_out_and_in(void)
{
    char *secret = evicted(with_secret(private_page()));

    secret[PAGE - 1] = 1;
    give_back(secret);
}

static void back_from_swap_cache(void)
{
    give_back(paged_out(with_secret(private_page())));
}

static void swapped_shared_memory(void)
{
    wipe_if_told(evicted(with_secret(map(PAGE, MAP_SHARED, -1))));
}

int main(int argc, char **argv)
{
    static const struct life_case cases[] = {
        CASE(copy_on_write), CASE(transparent_huge_page), CASE(hugetlb), CASE(collapse),
        CASE(collapse_and_reuse), CASE(collapse_in_background), CASE(migrate), CASE(same_page_merging),
        CASE(swapped_out_in_child), CASE(swapped_out_and_unmapped), CASE(swapped_out_and_in),
        CASE(back_from_swap_cache), CASE(swapped_shared_memory), {},
    };

    return run_case(cases, argv);
}
