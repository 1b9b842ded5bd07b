/* Preloaded, this says so when memory that holds the mark of Marked.java goes back to the kernel. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void inspect(const char *start, size_t size)
{
    static const char mark[] = "\x80\x81\x82\x83\x84\x85\x86\x87\x88\x89\x8a\x8b\x8c\x8d\x8e\x8f";
    static const char marked[] = "gave back a mark\n", clean[] = "gave back a megabyte\n";
    int memory = open("/proc/self/mem", O_RDONLY), is_marked = 0;
    char page[4096];

    for (size_t at = 0; at < size && pread(memory, page, sizeof page, (off_t)(start + at)) > 0; at += sizeof page)
        is_marked |= memmem(page, sizeof page, mark, strlen(mark)) != NULL;
    close(memory);
    if ((is_marked || size >= 1 << 20) && write(2, is_marked ? marked : clean, strlen(is_marked ? marked : clean)) < 0)
        _exit(1);
}

void *mmap(void *start, size_t size, int protection, int flags, int file, off_t offset)
{
    /* A small heap lies below 4 GiB. */
    if (protection == PROT_NONE && flags & MAP_FIXED && (size_t)start >> 32 == 0)
        inspect(start, size);
    return (void *)syscall(SYS_mmap, start, size, protection, flags, file, offset);
}

void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));
