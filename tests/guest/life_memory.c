/* The ways in which a process gets, shares and loses memory. See life.h. */
#include "life.h"

#include <linux/io_uring.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/shm.h>
#include <sys/uio.h>

static char *kept_in(char *place)
{
    wipe_if_told(with_secret(place));
    return place;
}

static void unmap(void)
{
    assert(munmap(kept_in(private_page()), PAGE) == 0);
}

static void map_over(void)
{
    char *page = kept_in(private_page());

    assert(mmap(page, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
}

static void mremap_move(void)
{
    char *to = private_page(), *from = with_secret(private_page());

    assert(mremap(from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
    wipe_if_told(to);
}

static void mremap_shrink(void)
{
    char *pages = map(2 * PAGE, MAP_PRIVATE, -1);

    kept_in(pages + PAGE);
    assert(mremap(pages, 2 * PAGE, PAGE, 0) == pages);
}

static void shrink_break(void)
{
    kept_in((char *)sbrk(2 * PAGE) + PAGE);
    assert(sbrk(-2 * PAGE) != (void *)-1);
}

static void advise(int flags, int advice)
{
    assert(madvise(kept_in(map(PAGE, flags, -1)), PAGE, advice) == 0);
}

static void dont_need(void)
{
    advise(MAP_PRIVATE, MADV_DONTNEED);
}

static void dont_need_shared(void)
{
    advise(MAP_SHARED, MADV_DONTNEED);
}

static void lazy_free(void)
{
    advise(MAP_PRIVATE, MADV_FREE);
}

static void remove_shared(void)
{
    advise(MAP_SHARED, MADV_REMOVE);
}

static void dont_dump(void)
{
    advise(MAP_PRIVATE, MADV_DONTDUMP);
}

/* The child gets no copy, so it has nothing to wipe. */
static void keep_from_child(int advice)
{
    char *secret = with_secret(private_page());
    int gate[2];

    assert(madvise(secret, PAGE, advice) == 0 && pipe(gate) == 0);
    pid_t child = fork();
    if (child == 0)
        return wait_at(gate);
    wipe_if_told(secret);
    open_gate(gate);
    wait_for_success(child);
}

static void dont_fork(void)
{
    keep_from_child(MADV_DONTFORK);
}

static void wipe_on_fork(void)
{
    keep_from_child(MADV_WIPEONFORK);
}

static void no_access(void)
{
    assert(mprotect(kept_in(private_page()), PAGE, PROT_NONE) == 0);
}

static void locked(void)
{
    assert(mlock(kept_in(private_page()), PAGE) == 0);
}

static int sized(int file)
{
    assert(ftruncate(file, PAGE) == 0);
    return file;
}

/* The secret goes straight from standard input to the file, and no page table ever has it. */
static int filled(int file)
{
    assert(splice(STDIN_FILENO, NULL, sized(file), NULL, SECRET_BYTES, 0) == SECRET_BYTES);
    /* A program that never reads the secret gets no verdict, so read the input's second copy. */
    wipe(with_secret(private_page()));
    return file;
}

static void untouched_memfd(void)
{
    wipe_if_told(map(PAGE, MAP_SHARED, filled(memfd_create("key", 0))));
}

static void untouched_posix_shm_in_child(void)
{
    int file = filled(shm_open("/key", O_RDWR | O_CREAT | O_TRUNC, 0600));
    pid_t child = fork();

    if (child == 0)
        return wipe_if_told(map(PAGE, MAP_SHARED, file));
    wait_for_success(child);
}

static void untouched_system_v_shm(void)
{
    int id = shmget(IPC_PRIVATE, PAGE, 0600);

    assert(shmdt(with_secret(shmat(id, NULL, 0))) == 0);
    wipe_if_told(shmat(id, NULL, 0));
    assert(shmctl(id, IPC_RMID, NULL) == 0);
}

static void secret_memory(void)
{
    kept_in(map(PAGE, MAP_SHARED, sized(syscall(SYS_memfd_secret, 0))));
}

static int disk_file(void)
{
    return open(arguments[2], O_RDWR | O_CREAT | O_TRUNC, 0600);
}

static void private_copy_of_file(void)
{
    char *page = map(PAGE, MAP_PRIVATE, filled(disk_file()));

    page[SECRET_BYTES] = 0;
    wipe_if_told(page);
    assert(munmap(page, PAGE) == 0);
}

/* The file's own page is mapped, and is never wiped. */
static void mapped_disk_file(void)
{
    with_secret(map(PAGE, MAP_SHARED, sized(disk_file())));
    kept_in(private_page());
}

/* The memfd is never wiped. */
static void unmapped_memfd(void)
{
    assert(munmap(with_secret(map(PAGE, MAP_SHARED, sized(memfd_create("key", 0)))), PAGE) == 0);
    kept_in(private_page());
}

static void spliced_to_pipe(void)
{
    char *secret = with_secret(private_page());
    int ends[2];

    assert(pipe(ends) == 0 && vmsplice(ends[1], &(struct iovec){ secret, PAGE }, 1, 0) == PAGE);
    wipe_if_told(secret);
    assert(munmap(secret, PAGE) == 0);
}

static void userfault_copy(void)
{
    char *from = with_secret(private_page()), *to = private_page();
    int handler = syscall(SYS_userfaultfd, 0);
    struct uffdio_register range = { { (uintptr_t)to, PAGE }, UFFDIO_REGISTER_MODE_MISSING };
    struct uffdio_copy copy = { .dst = (uintptr_t)to, .src = (uintptr_t)from, .len = PAGE };

    assert(ioctl(handler, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) == 0);
    assert(ioctl(handler, UFFDIO_REGISTER, &range) == 0 && ioctl(handler, UFFDIO_COPY, &copy) == 0);
    wipe(from);
    wipe_if_told(to);
    assert(munmap(to, PAGE) == 0);
}

static int ring(void)
{
    return syscall(SYS_io_uring_setup, 4, &(struct io_uring_params){});
}

static char *pinned(char *page)
{
    assert(syscall(SYS_io_uring_register, ring(), IORING_REGISTER_BUFFERS, &(struct iovec){ page, PAGE }, 1) == 0);
    return page;
}

static void io_uring_buffer(void)
{
    assert(munmap(kept_in(pinned(private_page())), PAGE) == 0);
}

/* The kernel copies a pinned page during the fork. */
static void pinned_at_fork(void)
{
    char *secret = with_secret(pinned(private_page()));
    pid_t child = fork();

    if (child == 0)
        return wipe_if_told(secret);
    wait_for_success(child);
    wipe(secret);
    reuse_free_pages();
}

/* This page is the kernel's, and the process only maps it. */
static void io_uring_entries(void)
{
    kept_in(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring(), IORING_OFF_SQES));
}

static void ignore(int signal) {}

/* The kernel saves the registers in the signal's frame. */
static void signal_stack(void)
{
    stack_t stack = { .ss_sp = map(8 * PAGE, MAP_PRIVATE, -1), .ss_size = 8 * PAGE };
    struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_ONSTACK };
    char *secret = with_secret(private_page());

    assert(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    __asm__ volatile("movdqu (%0), %%xmm12" : : "r"(secret) : "memory");
    raise(SIGUSR1);
    __asm__ volatile("pxor %xmm12, %xmm12");
    wipe(secret);
    if (is_wiping)
        explicit_bzero(stack.ss_sp, stack.ss_size);
}

int main(int argc, char **argv)
{
    static const struct life_case cases[] = {
        CASE(unmap), CASE(map_over), CASE(mremap_move), CASE(mremap_shrink), CASE(shrink_break),
        CASE(dont_need), CASE(dont_need_shared), CASE(lazy_free), CASE(remove_shared), CASE(dont_dump),
        CASE(dont_fork), CASE(wipe_on_fork), CASE(no_access), CASE(locked), CASE(untouched_memfd),
        CASE(untouched_posix_shm_in_child), CASE(untouched_system_v_shm), CASE(secret_memory),
        CASE(private_copy_of_file), CASE(mapped_disk_file), CASE(unmapped_memfd), CASE(spliced_to_pipe),
        CASE(userfault_copy), CASE(io_uring_buffer), CASE(pinned_at_fork), CASE(io_uring_entries),
        CASE(signal_stack), {},
    };

    return run_case(cases, argv);
}
