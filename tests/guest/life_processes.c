/* The ways in which a program gets and loses processes and threads. See life.h. */
#include "life.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>

static int gate[2], second_gate[2];
static char *secret;

static void reap_and_reuse(pid_t child)
{
    wait_for_success(child);
    reuse_free_pages();
}

static void in_child(void (*work)(void))
{
    pid_t child = fork();

    if (child == 0) {
        work();
        _exit(0);
    }
    reap_and_reuse(child);
}

static void keep(void)
{
    wipe_if_told(with_secret(private_page()));
}

static void replace_program(void)
{
    execl(arguments[0], arguments[0], "reuse_free_pages", "wipe", NULL);
    abort();
}

/* The child never touches the secret, unless it wipes it. */
static void inherit(void)
{
    secret = with_secret(private_page());
    pid_t child = fork();
    if (child == 0) {
        wait_at(gate);
        wipe_if_told(secret);
        _exit(0);
    }
    wipe(secret);
    open_gate(gate);
    reap_and_reuse(child);
}

static void nothing(void) {}

/* A child that exits is not to blame for a page that its parent still has. */
static void share_with_child(void)
{
    secret = with_secret(private_page());
    in_child(nothing);
    wipe_if_told(secret);
}

static void keep_and_unmap(void)
{
    secret = with_secret(private_page());
    wipe_if_told(secret);
    assert(munmap(secret, PAGE) == 0);
}

static void unmap_in_child(void)
{
    in_child(keep_and_unmap);
}

static void vfork_child(void)
{
    secret = private_page();
    if (vfork() == 0) {
        read_secret(secret);
        replace_program();
    }
    assert(wait(NULL) > 0);
    wipe_if_told(secret);
}

static int read_in_clone(void *unused)
{
    read_secret(secret);
    return 0;
}

static void clone_vm(void)
{
    secret = private_page();
    char *stack = map(16 * PAGE, MAP_PRIVATE, -1);
    wait_for_success(clone(read_in_clone, stack + 16 * PAGE, CLONE_VM | SIGCHLD, NULL));
    wipe_if_told(secret);
}

static void keep_in_register(void)
{
    secret = with_secret(private_page());
    __asm__ volatile("movdqu (%0), %%xmm12" : : "r"(secret) : "memory");
    wipe(secret);
    if (is_wiping)
        __asm__ volatile("pxor %xmm12, %xmm12");
}

static pthread_t start_thread(void *(*work)(void *))
{
    pthread_t thread;

    assert(pthread_create(&thread, NULL, work, NULL) == 0);
    return thread;
}

static void *end_with_register(void *unused)
{
    keep_in_register();
    return NULL;
}

/* The kernel has long freed the thread when the process exits. */
static void thread_exit(void)
{
    assert(pthread_join(start_thread(end_with_register), NULL) == 0);
    usleep(100000);
}

static void *sleep_with_register(void *unused)
{
    keep_in_register();
    open_gate(gate);
    pause();
    return NULL;
}

static void leave_sleeping_thread(void)
{
    start_thread(sleep_with_register);
    wait_at(gate);
}

static void sleeping_thread(void)
{
    in_child(leave_sleeping_thread);
}

static void *keep_late(void *unused)
{
    usleep(10000);
    keep();
    return NULL;
}

static void leave_to_thread(void)
{
    start_thread(keep_late);
    syscall(SYS_exit, 0);
}

static void main_thread_exits_first(void)
{
    in_child(leave_to_thread);
}

static void execve_as_agent(void)
{
    assert(prctl(PR_SET_NAME, "agent") == 0);
    keep();
    replace_program();
}

static void *replace_from_thread(void *unused)
{
    replace_program();
    return NULL;
}

static void execve_from_thread(void)
{
    keep();
    pthread_join(start_thread(replace_from_thread), NULL);
}

static int status_after(int signal)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        keep();
        raise(signal);
    }
    assert(waitpid(child, &status, 0) == child && WTERMSIG(status) == signal);
    reuse_free_pages();
    return status;
}

static void killed(void)
{
    status_after(SIGKILL);
}

static void core_dump(void)
{
    assert(setrlimit(RLIMIT_CORE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }) == 0);
    assert(WCOREDUMP(status_after(SIGABRT)));
}

static void detach(void)
{
    if (fork() != 0)
        _exit(0);
    assert(setsid() > 0);
    if (fork() != 0)
        _exit(0);
}

static void double_fork(void)
{
    detach();
    usleep(50000);
    keep();
    emit("the daemon is done\n", 19);
}

/* The child is still using the secret when the first process exits. */
static void outlive_parent(void)
{
    if (fork() != 0)
        return wait_at(gate);
    secret = with_secret(private_page());
    open_gate(gate);
    usleep(50000);
    wipe_if_told(secret);
}

/* The first process exits at once. Its child has the same page, and has not touched it by then. */
static void outlive_with_shared_page(void)
{
    secret = with_secret(map(PAGE, MAP_SHARED, -1));
    if (fork() != 0)
        return;
    usleep(50000);
    wipe_if_told(secret);
    assert(munmap(secret, PAGE) == 0);
}

static void outlive_timeout(void)
{
    detach();
    usleep(50000);
    keep();
    pause();
}

static void keep_in_child(void)
{
    in_child(keep);
}

static void pid_namespace(void)
{
    assert(unshare(CLONE_NEWPID) == 0);
    in_child(keep_in_child);
}

/* A descendant gets the id that the first process had. */
static void pid_reuse(void)
{
    pid_t first = getpid();
    char before[16];

    detach();
    usleep(50000);
    snprintf(before, sizeof before, "%d", first - 1);
    put("/proc/sys/kernel/ns_last_pid", before);
    pid_t child = fork();
    if (child == 0)
        return keep();
    assert(child == first);
    reap_and_reuse(child);
    emit("the daemon is done\n", 19);
}

static void written_by_parent(void)
{
    char *place = private_page();
    pid_t child = fork();

    if (child == 0) {
        wait_at(gate);
        wipe_if_told(place);
        _exit(0);
    }
    secret = with_secret(private_page());
    struct iovec from = { secret, SECRET_BYTES }, to = { place, SECRET_BYTES };
    assert(process_vm_writev(child, &from, 1, &to, 1, 0) == SECRET_BYTES);
    wipe(secret);
    open_gate(gate);
    reap_and_reuse(child);
}

/* Each child wipes what it inherits, but for the last one. */
static void have_children(int count)
{
    secret = with_secret(private_page());
    while (count-- > 0) {
        pid_t child = fork();
        if (child == 0) {
            /* This gives the child a copy of its own. */
            secret[PAGE - 1] = 1;
            if (count > 0 || is_wiping)
                wipe(secret);
            _exit(0);
        }
        wait_for_success(child);
    }
    wipe(secret);
    reuse_free_pages();
}

static void many_children(void)
{
    have_children(210);
}

static void keep_own_copy(void)
{
    secret[PAGE - 1] = 1;
    wipe_if_told(secret);
}

/* Each child inherits a byte that is made from the secret. Only the last one gets the secret too. */
static void many_children_with_hash(void)
{
    static volatile char hash;

    secret = with_secret(private_page());
    hash = secret[0] * 31 + secret[1] * 7 + secret[2];
    assert(madvise(secret, PAGE, MADV_DONTFORK) == 0);
    for (int i = 0; i < 205; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        wait_for_success(child);
    }
    assert(madvise(secret, PAGE, MADV_DOFORK) == 0 && hash);
    in_child(keep_own_copy);
    wipe(secret);
}

static void thousands_of_children(void)
{
    have_children(2000);
}

/* The child gets no taint, and its copy lies in two pages that are neighbours only to it. */
static void untainted_across_pages(void)
{
    pid_t child = fork();

    if (child == 0) {
        char *copy = (char *)page_border() - 7;
        for (int i = 0; i < SECRET_BYTES; i++) {
            assert(read(gate[0], copy + i, 1) == 1);
            open_gate(second_gate);
        }
        wipe_if_told(copy);
        _exit(0);
    }
    secret = with_secret(private_page());
    for (int i = 0; i < SECRET_BYTES; i++) {
        static volatile char guess;
        for (guess = 0; guess != secret[i]; guess++)
            continue;
        assert(write(gate[1], (char *)&guess, 1) == 1);
        wait_at(second_gate);
    }
    wipe(secret);
    reap_and_reuse(child);
}

int main(int argc, char **argv)
{
    static const struct life_case cases[] = {
        CASE(reuse_free_pages), CASE(inherit), CASE(share_with_child), CASE(unmap_in_child),
        CASE(vfork_child), CASE(clone_vm), CASE(thread_exit), CASE(sleeping_thread),
        CASE(main_thread_exits_first), CASE(execve_as_agent), CASE(execve_from_thread), CASE(killed),
        CASE(core_dump), CASE(double_fork), CASE(outlive_parent), CASE(outlive_timeout),
        CASE(pid_namespace), CASE(pid_reuse), CASE(written_by_parent), CASE(many_children),
        CASE(thousands_of_children), CASE(untainted_across_pages), CASE(outlive_with_shared_page),
        CASE(many_children_with_hash), {},
    };

    assert(pipe(gate) == 0 && pipe(second_gate) == 0);
    return run_case(cases, argv);
}
