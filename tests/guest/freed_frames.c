/*
 * Frees pages that are easy to miss, and watches their frames through /dev/mem until they are
 * zeroed. Needs four CPUs, isolcpus=3, a huge page and /dev/ram0.
 */
#include "deadline.h"

#include <stdbool.h>

#define MARK 0x5a
#define PFN_MASK ((1UL << 55) - 1)

static int memory;

static bool holds_mark(off_t frame)
{
    char bytes[64], marks[sizeof(bytes)];

    assert(pread(memory, bytes, sizeof(bytes), frame + PAGE / 2) == sizeof(bytes));
    return !memcmp(bytes, memset(marks, MARK, sizeof(marks)), sizeof(bytes));
}

/* Fills the page, and returns its physical address. */
static off_t mark_frame(char *page)
{
    int map = open("/proc/self/pagemap", O_RDONLY);
    uint64_t entry;
    off_t frame;

    memset(page, MARK, PAGE);
    assert(pread(map, &entry, 8, (uintptr_t)page / PAGE * 8) == 8 && close(map) == 0);
    frame = (entry & PFN_MASK) * PAGE;
    assert(holds_mark(frame));
    return frame;
}

/* The wait is generous, since a page that the kernel has missed stays for good. */
static void expect_zeroed(off_t frame)
{
    for (int waits = 0; holds_mark(frame); waits++) {
        assert(waits < 30);
        sleep_deadlines(1);
    }
}

static void huge_page(void)
{
    char *pages = map_pages(2 * MIB, MAP_PRIVATE | MAP_HUGETLB);
    off_t first = mark_frame(pages), last = mark_frame(pages + 2 * MIB - PAGE);

    munmap(pages, 2 * MIB);
    expect_zeroed(first);
    expect_zeroed(last);
}

/* The last close of a block device drops its page cache. */
static void cache_of_ram_disk(void)
{
    int disk = open("/dev/ram0", O_RDWR);
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, disk, 0);
    off_t frame;

    assert(page != MAP_FAILED);
    frame = mark_frame(page);
    munmap(page, PAGE);
    close(disk);
    expect_zeroed(frame);
}

/* The CPU that faults a page in keeps a reference to it in a batch, and then goes idle. */
static void left_on(int cpu)
{
    char *page = map_pages(PAGE, MAP_PRIVATE);
    off_t frame;

    pin(0, cpu);
    frame = mark_frame(page);
    pin(0, 0);
    munmap(page, PAGE);
    expect_zeroed(frame);
}

static void left_on_idle_cpu(void)
{
    left_on(1);
}

static void left_on_isolated_cpu(void)
{
    left_on(3);
}

int main(void)
{
    memory = open("/dev/mem", O_RDONLY);
    use_shortest_deadline();
    return RUN_CASE(huge_page) + RUN_CASE(cache_of_ram_disk) + RUN_CASE(left_on_idle_cpu) +
           RUN_CASE(left_on_isolated_cpu);
}
