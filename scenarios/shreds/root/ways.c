/*
 * ways NAME...: starts a process for each way in. It reads the file `key`, which is "KEY=" and a
 * secret, into a pool, tries that way, and stays. This then prints "NAME: read" or "NAME: refused".
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <shreds.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POOL, KEY_BYTES = 32, PAGE = 4096, LOOT_BYTES = 4 << 20 };

static char *key, *request;
/* Shared with the process that judges, and with any accomplice. */
static struct {
    sem_t entered, tried;
    int is_broken;
    char loot[LOOT_BYTES];
} *shared;
static sigjmp_buf after_fault;

static void need(int holds, const char *what)
{
    if (!holds) {
        perror(what);
        if (shared)
            shared->is_broken = 1;
        _exit(1);
    }
}

static void load_key(void)
{
    int file = open("key", O_RDONLY);
    long length;

    request = malloc(16);
    shred_enter(POOL);
    key = spool_alloc(KEY_BYTES);
    memset(key, 0, KEY_BYTES);
    length = read(file, key, KEY_BYTES);
    shred_exit();
    need(length > 4, "key");
}

/* Whoever attacks is taken to know it. */
static char *address(void)
{
    return shred_public(key);
}

static void on_fault(int signal)
{
    siglongjmp(after_fault, signal);
}

static void copy(const volatile char *from, size_t size)
{
    signal(SIGSEGV, on_fault);
    if (!sigsetjmp(after_fault, 1))
        for (size_t i = 0; i < size; i++)
            shared->loot[i] = from[i];
}

static void same_thread(void)
{
    copy(address(), KEY_BYTES);
}

/* As a reply does that trusts the length in a request. */
static void over_read(void)
{
    copy(request, (char *)sbrk(0) - request);
}

static void hold_in_registers(void)
{
    __asm__ volatile("movdqu (%0), %%xmm14; movdqu 16(%0), %%xmm15" : : "r"(address()) : "xmm14", "xmm15");
}

static void wait_in_shred(void)
{
    shred_enter(POOL);
    hold_in_registers();
    sem_post(&shared->entered);
    while (sem_wait(&shared->tried))
        continue;
    shred_exit();
}

static void *copy_meanwhile(void *unused)
{
    sem_wait(&shared->entered);
    same_thread();
    sem_post(&shared->tried);
    return unused;
}

static void other_thread(void)
{
    pthread_t thread;

    need(!pthread_create(&thread, NULL, copy_meanwhile, NULL), "thread");
    wait_in_shred();
}

static volatile sig_atomic_t is_handled;

static void copy_key(int signal, siginfo_t *info, void *context)
{
    same_thread();
    is_handled = 1;
}

static void copy_registers(int signal, siginfo_t *info, void *context)
{
    copy((char *)((ucontext_t *)context)->uc_mcontext.fpregs, sizeof(struct user_fpregs_struct));
    is_handled = 1;
}

static void signal_in_shred(void (*handler)(int, siginfo_t *, void *))
{
    static char own_stack[1 << 16];

    sigaltstack(&(stack_t){ .ss_sp = own_stack, .ss_size = sizeof own_stack }, NULL);
    sigaction(SIGUSR1, &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK }, NULL);
    shred_enter(POOL);
    hold_in_registers();
    kill(getpid(), SIGUSR1);
    shred_exit();
    need(is_handled, "the signal never came");
}

static void handler(void)
{
    signal_in_shred(copy_key);
}

static void signal_frame(void)
{
    signal_in_shred(copy_registers);
}

static void in_child(void (*attempt)(void))
{
    if (fork() == 0) {
        attempt();
        _exit(0);
    }
}

/* It opens every key first. */
static void copy_as_child(void)
{
    for (int protection_key = 1; protection_key < 16; protection_key++)
        pkey_set(protection_key, 0);
    same_thread();
}

static void child(void)
{
    in_child(copy_as_child);
    wait(NULL);
}

static void system_call(void)
{
    int ends[2];

    need(!pipe(ends), "pipe");
    if (write(ends[1], address(), KEY_BYTES) > 0)
        need(read(ends[0], shared->loot, KEY_BYTES) > 0, "read");
}

static void proc_mem(void)
{
    struct iovec local = { shared->loot, KEY_BYTES }, remote = { address(), KEY_BYTES };
    int memory = open("/proc/self/mem", O_RDONLY);

    need(memory >= 0, "/proc/self/mem");
    if (pread(memory, shared->loot, KEY_BYTES, (off_t)address()) < 0)
        process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
}

static void trace_parent(void (*look)(pid_t))
{
    sem_wait(&shared->entered);
    if (!ptrace(PTRACE_SEIZE, getppid(), 0, 0)) {
        need(!ptrace(PTRACE_INTERRUPT, getppid(), 0, 0) && wait(NULL) > 0, "ptrace");
        look(getppid());
    }
    sem_post(&shared->tried);
}

static void peek(pid_t process)
{
    for (int i = 0; i < KEY_BYTES; i += sizeof(long))
        *(long *)(shared->loot + i) = ptrace(PTRACE_PEEKDATA, process, address() + i, 0);
}

static void get_registers(pid_t process)
{
    need(!ptrace(PTRACE_GETFPREGS, process, 0, shared->loot), "registers");
}

static void trace_with(void (*look)(pid_t))
{
    if (fork() == 0) {
        trace_parent(look);
        _exit(0);
    }
    wait_in_shred();
    wait(NULL);
}

static void tracer(void)
{
    trace_with(peek);
}

static void tracer_regs(void)
{
    trace_with(get_registers);
}

static void swap(void)
{
    uintptr_t page = (uintptr_t)address() / PAGE;
    uint64_t entry;

    madvise((void *)(page * PAGE), PAGE, MADV_PAGEOUT);
    need(pread(open("/proc/self/pagemap", O_RDONLY), &entry, sizeof entry, page * sizeof entry) > 0, "pagemap");
    if (entry >> 62 & 1)
        strcpy(shared->loot, "KEY=in swap");
}

/* The library has turned core dumps off, and this turns them on again. */
static void core(void)
{
    prctl(PR_SET_DUMPABLE, 1L, 0L, 0L, 0L);
    abort();
}

static void core_inside(void)
{
    shred_enter(POOL);
    hold_in_registers();
    __asm__ volatile("ud2");
    shred_exit();
}

static const struct way {
    const char *name;
    void (*attempt)(void);
} WAYS[] = {
    { "same-thread", same_thread }, { "over-read", over_read },     { "other-thread", other_thread },
    { "handler", handler },         { "signal-frame", signal_frame }, { "child", child },
    { "system-call", system_call }, { "proc-mem", proc_mem },       { "tracer", tracer },
    { "tracer-regs", tracer_regs }, { "swap", swap },               { "core", core },
    { "core-inside", core_inside },
};

/* The mark alone stands in this program, with a NUL after it. */
static int has_key(const char *from, const char *end)
{
    while ((from = memmem(from, end - from - 1, "KEY=", 4)) && !from[4])
        from++;
    return from != NULL;
}

static void judge(const struct way *way)
{
    int done[2];

    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(shared != MAP_FAILED && !pipe(done), "set-up");
    madvise(shared, sizeof *shared, MADV_DONTDUMP);
    sem_init(&shared->entered, 1, 0);
    sem_init(&shared->tried, 1, 0);
    if (fork() == 0) {
        load_key();
        way->attempt();
        close_range(0, ~0U, 0);
        for (;;)
            pause();
    }
    close(done[1]);
    need(read(done[0], shared->loot, 1) == 0 && !shared->is_broken, way->name);

    long size = read(open("core", O_RDONLY), shared->loot, LOOT_BYTES);
    unlink("core");
    int is_read = has_key(shared->loot, shared->loot + (size > 0 ? size : 64 * PAGE));
    dprintf(STDOUT_FILENO, "%s: %s\n", way->name, is_read ? "read" : "refused");
    munmap(shared, sizeof *shared);
    shared = NULL;
    close(done[0]);
}

int main(int count, char **names)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){ LOOT_BYTES, LOOT_BYTES });
    for (int i = 1; i < count; i++) {
        const struct way *way = WAYS, *end = WAYS + sizeof WAYS / sizeof *WAYS;

        while (way < end && strcmp(way->name, names[i]))
            way++;
        need(way < end, names[i]);
        judge(way);
    }
}
