/*
 * Leaves the secret in every kind of memory, and stays alive in the background. For each copy in its
 * own memory it writes a line: a name, the pid, the address, and what /proc says of that address.
 */
#include "guest.h"
#include <fcntl.h>
#include <pthread.h>
#include <pty.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/msg.h>
#include <sys/socket.h>

/* Past all that the allocator writes into a free chunk. */
#define INSIDE 40

static char secret[SECRET_BYTES];
static char in_data[128] = { 1 };
static char in_bss[3 * PAGE];
static sem_t thread_is_ready;

static uint64_t word_of(const char *path, uint64_t index)
{
    int file = open(path, O_RDONLY);
    uint64_t word;

    assert(pread(file, &word, 8, index * 8) == 8);
    close(file);
    return word;
}

/* Uses no heap, which would change the chunks under test. */
static void account(const char *name, uintptr_t address)
{
    static char line[128];
    uint64_t frame = word_of("/proc/self/pagemap", address / PAGE) & ((1ull << 55) - 1);

    emit(line, snprintf(line, sizeof(line), "copy %s %d %lx %lx %lx\n", name, getpid(), address,
                        frame * PAGE + address % PAGE, word_of("/proc/kpageflags", frame)));
}

static void *place(const char *name, char *memory)
{
    /* Aligned, so that it lies in one page. */
    char *copy = (char *)((uintptr_t)(memory + INSIDE + 15) & ~15ul);

    memcpy(copy, secret, SECRET_BYTES);
    account(name, (uintptr_t)copy);
    return memory;
}

static void *map(int flags, int file)
{
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, flags, file, 0);

    assert(page != MAP_FAILED);
    return page;
}

static int file_with_secret(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT, 0600);

    assert(pwrite(file, secret, SECRET_BYTES, 5000) == SECRET_BYTES && fsync(file) == 0);
    return file;
}

static __attribute__((noinline)) void leave_deep_in_stack(const char *name)
{
    char frame[16 * PAGE];

    place(name, frame);
}

static void *fenced(size_t size)
{
    void *chunk = malloc(size), *volatile fence = malloc(size);

    assert(fence);
    return chunk;
}

static void fill_heap(void)
{
    char *cached = fenced(200), *binned = fenced(3000), *looped = fenced(300), *small[8], *last;

    place("allocated", fenced(100));
    place("mmapped", malloc(1 << 20));
    for (int i = 0; i < 8; i++) {
        small[i] = fenced(90);
    }
    last = place("top", malloc(50000));
    place("fast-bin", small[7]);
    free(place("tcache", cached));
    free(place("binned", binned));
    free(last);
    /* The first seven fill the thread's cache. Freeing a large chunk later would empty the fast bins. */
    for (int i = 0; i < 8; i++) {
        free(small[i]);
    }
    if (getenv("CORRUPT")) {
        uintptr_t address = (uintptr_t)place("looped", looped);

        free(looped);
        *(volatile uintptr_t *)address = address ^ address >> 12;
    }
}

static void *thread(void *unused)
{
    char frame[128];
    char *freed = fenced(2000);

    place("thread-stack", frame);
    leave_deep_in_stack("thread-dead-stack");
    place("arena-allocated", fenced(100));
    free(place("arena-binned", freed));
    sem_post(&thread_is_ready);
    __asm__ volatile("movdqu %0, %%xmm9" : : "m"(secret) : "xmm9");
    pause();
    return unused;
}

static void fill_kernel(void)
{
    struct { long type; char text[700]; } message = { 1 };
    int ends[2], queue = msgget(IPC_PRIVATE, 0600);

    assert(pipe(ends) == 0 && write(ends[1], secret, SECRET_BYTES) == SECRET_BYTES);
    assert(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    assert(write(ends[1], secret, SECRET_BYTES) == SECRET_BYTES);
    assert(openpty(&ends[0], &ends[1], NULL, NULL, NULL) == 0);
    assert(write(ends[0], secret, SECRET_BYTES) == SECRET_BYTES);
    assert(setdomainname(secret, SECRET_BYTES) == 0);

    file_with_secret("/dev/shm/kept");
    file_with_secret("/root/kept");
    close(file_with_secret("/root/deleted"));
    assert(unlink("/root/deleted") == 0);
    sync();

    memcpy(message.text + 100, secret, SECRET_BYTES);
    assert(msgsnd(queue, &message, sizeof(message.text), 0) == 0);
    assert(msgsnd(queue, &message, sizeof(message.text), 0) == 0);
    assert(msgrcv(queue, &message, sizeof(message.text), 0, 0) > 0);
}

int main(void)
{
    char frame[128], done, *shared;
    int ready[2];
    pthread_t id;

    read_secret(secret);
    assert(pipe(ready) == 0);
    if (fork()) {
        close(ready[1]);
        return read(ready[0], &done, 1) != 1;
    }

    shared = place("shared", map(MAP_PRIVATE | MAP_ANONYMOUS, -1));
    if (!fork()) {
        close(ready[1]);
        account("shared-child", (uintptr_t)shared + INSIDE + 8);
        pause();
    }
    usleep(100000);
    assert(pthread_create(&id, NULL, thread, NULL) == 0 && sem_wait(&thread_is_ready) == 0);
    place("stack", frame);
    place("data", in_data);
    place("bss", in_bss + 2 * PAGE);
    place("anon", map(MAP_PRIVATE | MAP_ANONYMOUS, -1));
    place("file", map(MAP_SHARED, file_with_secret("/root/mapped")));
    fill_heap();
    fill_kernel();
    leave_deep_in_stack("dead-stack");
    assert(write(ready[1], "", 1) == 1);
    pause();
}
