/*
 * Makes objects of every kind that introspection can name, and stays alive in the background.
 *
 * It writes what it knows to /root/account/facts, as lines of "NAME NUMBER". An object in its own
 * memory has a virtual and a physical address there. An object in the kernel holds the text
 * "<<NAME>>" instead, which a test finds by searching RAM.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/keyctl.h>
#include <malloc.h>
#include <netinet/in.h>
#include <pthread.h>
#include <pty.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096
#define FRAME_BITS ((1ull << 55) - 1)
#define IS_SWAPPED (1ull << 62)
#define MAX_PID 1000

static int facts;
static char in_data[128] = { 1 };
static char in_bss[3 * PAGE];
static sem_t thread_is_ready;

/* Nothing that writes the account may use the heap, which would change the chunks under test. */
static void fact(const char *name, const char *suffix, uint64_t value)
{
    char line[128];
    int length = snprintf(line, sizeof(line), "%s%s %lu\n", name, suffix, value);

    assert(write(facts, line, length) == length);
}

static uint64_t pagemap(void *address)
{
    int file = open("/proc/self/pagemap", O_RDONLY);
    uint64_t entry;

    assert(pread(file, &entry, 8, (uintptr_t)address / PAGE * 8) == 8 && close(file) == 0);
    return entry;
}

/* Writes the byte first, so that its page is present and private. */
static void *object(const char *name, void *address)
{
    *(volatile char *)address = *(volatile char *)address;
    fact(name, "", (uintptr_t)address);
    fact(name, " physical", (pagemap(address) & FRAME_BITS) * PAGE + (uintptr_t)address % PAGE);
    return address;
}

static void mark(int file, const char *name)
{
    char text[64];
    int length = snprintf(text, sizeof(text), "<<%s>>", name);

    assert(write(file, text, length) == length);
}

static int marked_file(const char *path, const char *name)
{
    int file = open(path, O_RDWR | O_CREAT, 0600);

    assert(lseek(file, 5000, SEEK_SET) == 5000);
    mark(file, name);
    return file;
}

static char *map(int flags, int file)
{
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, flags, file, 0);

    assert(pages != MAP_FAILED);
    return pages;
}

/* Allocates a second chunk too, so that the first cannot merge with a neighbour when freed. */
static void *fenced(size_t size)
{
    void *chunk = malloc(size), *volatile fence = malloc(size);

    assert(fence);
    return chunk;
}

static __attribute__((noinline)) void leave_dead_frame(const char *name)
{
    char frame[16 * PAGE] = { 0 };

    object(name, frame);
}

static void *thread(void *unused)
{
    char frame[128] = { 0 }, *freed = fenced(2000), *cached = fenced(200);

    fact("thread", "", gettid());
    object("thread-stack", frame);
    leave_dead_frame("thread-dead-stack");
    object("arena-allocated", fenced(100));
    free(object("arena-tcache", cached));
    free(object("arena-binned", freed));
    sem_post(&thread_is_ready);
    __asm__ volatile("movdqu %0, %%xmm9" : : "m"("<<saved-vector>>") : "xmm9");
    pause();
    return unused;
}

static void *short_lived_thread(void *unused)
{
    /* glibc discards all but the top of the stack when a thread ends. */
    char frame[2048] = { 0 };

    object("ended-thread-stack", frame);
    return unused;
}

static void *fill_heap(void)
{
    char *cached = fenced(200), *binned = fenced(3000), *small[8], *last;
    char *allocated = object("allocated", fenced(100));

    fact("allocated", " size", malloc_usable_size(allocated));
    fact("mmapped", " size", malloc_usable_size(object("mmapped", malloc(1 << 20))));
    for (int i = 0; i < 8; i++) {
        small[i] = fenced(90);
    }
    last = object("top", malloc(50000));
    object("fast-bin", small[7]);
    free(object("tcache", cached));
    free(object("binned", binned));
    free(last);
    /* The first seven fill the tcache bin. Freeing a large chunk later would empty the fast bins. */
    for (int i = 0; i < 8; i++) {
        free(small[i]);
    }
    return allocated;
}

/* Returns the end to write to. */
static int marked_pipe(const char *name, int is_read)
{
    struct stat status;
    int ends[2];
    char text[64];

    assert(pipe(ends) == 0 && fstat(ends[0], &status) == 0);
    fact(name, " inode", status.st_ino);
    mark(ends[1], name);
    assert(!is_read || read(ends[0], text, sizeof(text)) > 0);
    return ends[1];
}

static void fill_socket(int type, const char *name)
{
    struct sockaddr_in address = { AF_INET, htons(7000), { htonl(INADDR_LOOPBACK) } };
    int server = socket(AF_INET, type, 0), client = socket(AF_INET, type, 0);

    assert(bind(server, (void *)&address, sizeof(address)) == 0);
    assert(type == SOCK_DGRAM || listen(server, 1) == 0);
    assert(connect(client, (void *)&address, sizeof(address)) == 0);
    assert(type == SOCK_DGRAM || accept(server, NULL, NULL) >= 0);
    mark(client, name);
}

static void fill_kernel(void)
{
    struct { long type; char text[700]; } message = { 1 };
    int ends[2], queue = msgget(IPC_PRIVATE, 0600);

    marked_pipe("other-pipe", 0);
    marked_pipe("drained-pipe", 1);
    assert(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    mark(ends[1], "unix");
    fill_socket(SOCK_DGRAM, "udp");
    fill_socket(SOCK_STREAM, "tcp");
    assert(openpty(&ends[0], &ends[1], NULL, NULL, NULL) == 0);
    mark(ends[0], "pty");
    assert(setdomainname("<<domain>>", 10) == 0);
    strcpy(message.text + 100, "<<message>>");
    assert(msgsnd(queue, &message, sizeof(message.text), 0) == 0);
}

/* A key of this size is too large for any slab. */
static void fill_large_kmalloc(void)
{
    static char payload[20000];

    strcpy(payload + 9000, "<<large>>");
    assert(syscall(SYS_add_key, "user", "large", payload, sizeof(payload), KEY_SPEC_USER_KEYRING) > 0);
}

/* Frees so many messages that they overflow what the allocator keeps for the CPU. */
static void free_messages(void)
{
    struct { long type; char text[150]; } message = { 1 };
    int queue = msgget(IPC_PRIVATE, 0600);

    strcpy(message.text + 20, "<<freed-message>>");
    for (int i = 0; i < 100; i++) {
        assert(msgsnd(queue, &message, sizeof(message.text), IPC_NOWAIT) == 0);
    }
    for (int i = 0; i < 100; i++) {
        assert(msgrcv(queue, &message, sizeof(message.text), 0, 0) > 0);
    }
}

static void note_disk_block(const char *name, int file)
{
    int block, block_size;

    assert(ioctl(file, FIGETBSZ, &block_size) == 0);
    block = 5000 / block_size;
    assert(fsync(file) == 0 && ioctl(file, FIBMAP, &block) == 0);
    fact(name, " on disk", (uint64_t)block * block_size + 5000 % block_size);
}

static void fill_files(void)
{
    int truncated = marked_file("/root/truncated", "truncated");
    int removed = marked_file("/root/removed", "removed");

    marked_file("/dev/shm/kept", "tmpfs");
    note_disk_block("kept", marked_file("/root/kept", "kept"));
    note_disk_block("unlinked", marked_file("/root/unlinked", "unlinked"));
    note_disk_block("truncated", truncated);
    note_disk_block("removed", removed);
    assert(unlink("/root/unlinked") == 0 && ftruncate(truncated, 4999) == 0 && close(removed) == 0);
    object("file", map(MAP_SHARED, marked_file("/root/mapped", "mapped")));
    sync();
}

static void fill_swap(void)
{
    char *anonymous = object("swapped", map(MAP_PRIVATE | MAP_ANONYMOUS, -1));
    char *shared = map(MAP_SHARED, marked_file("/dev/shm/swapped", "swapped-tmpfs"));

    assert(shared[5000] == '<' && madvise(shared, 2 * PAGE, MADV_PAGEOUT) == 0);
    assert(madvise(anonymous, PAGE, MADV_PAGEOUT) == 0 && pagemap(anonymous) & IS_SWAPPED);
    fact("swapped", " slot", (pagemap(anonymous) & FRAME_BITS) >> 5);
}

/* Returns whether the file exists. */
static int append(const char *path, int to)
{
    int from = open(path, O_RDONLY);
    char buffer[PAGE];

    for (ssize_t length; from >= 0 && (length = read(from, buffer, PAGE)) > 0;) {
        assert(write(to, buffer, length) == length);
    }
    return from >= 0 && close(from) == 0;
}

static void copy(const char *from, const char *to)
{
    assert(append(from, creat(to, 0600)));
}

/* Writes each task's status and kernel stack, and then an empty line. */
static void copy_tasks(void)
{
    int to = creat("/root/account/tasks", 0600);
    char path[64];

    for (int id = 1; id < MAX_PID; id++) {
        snprintf(path, sizeof(path), "/proc/%d/status", id);
        if (append(path, to)) {
            snprintf(path, sizeof(path), "/proc/%d/stack", id);
            assert(append(path, to) && write(to, "\n", 1) == 1);
        }
    }
}

__attribute__((noipa)) void checkpoint(void *block)
{
    assert(block);
}

/* The two snapshots are taken in here. */
static __attribute__((noipa)) void finish(int pipe, char *unmapped, void *block)
{
    mark(pipe, "second-write");
    copy_tasks();
    copy("/proc/self/status", "/root/account/status");
    copy("/proc/slabinfo", "/root/account/slabinfo");
    copy("/proc/kpageflags", "/root/account/kpageflags");
    copy("/proc/zoneinfo", "/root/account/zoneinfo");
    free_messages();
    assert(unlink("/root/removed") == 0 && munmap(unmapped, PAGE) == 0);
    checkpoint(block);
    pause();
}

int main(int count, char **arguments)
{
    char frame[128] = { 0 }, done, *unmapped;
    int ready[2], child, received, last_pipe;
    pthread_t id;
    sigset_t go;
    void *block;

    assert(count == 2 && pipe(ready) == 0);
    if (fork()) {
        close(ready[1]);
        return read(ready[0], &done, 1) != 1;
    }
    facts = creat("/root/account/facts", 0600);
    dprintf(creat("/root/account/pid", 0600), "%d\n", getpid());
    fact("pid", "", getpid());
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);

    object("shared", map(MAP_PRIVATE | MAP_ANONYMOUS, -1));
    if (!(child = fork())) {
        close(ready[1]);
        pause();
    }
    fact("child", "", child);
    assert(pthread_create(&id, NULL, thread, NULL) == 0 && sem_wait(&thread_is_ready) == 0);
    assert(pthread_create(&id, NULL, short_lived_thread, NULL) == 0 && pthread_join(id, NULL) == 0);
    object("stack", frame);
    object("argument", arguments[1]);
    object("environment", getenv("COLOUR"));
    object("data", in_data);
    object("bss", in_bss + 2 * PAGE);
    object("anon", map(MAP_PRIVATE | MAP_ANONYMOUS, -1));
    unmapped = object("unmapped", map(MAP_PRIVATE | MAP_ANONYMOUS, -1));
    fact("checkpoint", "", (uintptr_t)checkpoint);
    fact("pipe", " descriptor", last_pipe = marked_pipe("pipe", 0));
    fill_kernel();
    fill_large_kmalloc();
    fill_files();
    fill_swap();
    block = fill_heap();
    leave_dead_frame("dead-stack");

    assert(write(ready[1], "", 1) == 1 && sigwait(&go, &received) == 0);
    /* Lets the shell that sent the signal fall asleep, so that no page changes hands. */
    usleep(300000);
    finish(last_pipe, unmapped, block);
}
