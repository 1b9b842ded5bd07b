/*
 * Each case has a stack of its own, and leaves 8 bytes from standard input in one kind of frame.
 * Prints those whose stack still holds them, and fails if one computes a wrong result.
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define EXPECT(truth) (is_wrong |= !(truth))

#if __has_attribute(zero_stack)
#define MARKED __attribute__((zero_stack))
#else
#define MARKED APART
#endif

enum { STACK_BYTES = 1 << 16 };

static volatile uint64_t secret;
static volatile int is_wrong, one = 1;
static char *stack;
static int was_left_meanwhile;

static inline __attribute__((always_inline)) void fill(volatile uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = secret;
}

/* With no frame, in which it could cover what it looks for. */
static inline __attribute__((always_inline)) int is_left(void)
{
    for (volatile uint64_t *word = (void *)stack; (char *)word < stack + STACK_BYTES; word++)
        if (*word == secret)
            return 1;
    return 0;
}

APART static void use(volatile void *bytes) { (void)bytes; }

/* Every size at which the way to zero changes, or its remainder does. */
#define SIZES(X) X(1) X(2) X(3) X(4) X(15) X(16) X(17) X(30) X(31) X(32) X(33) X(34) X(35) X(36) \
    X(37) X(38) X(39) X(40) X(41) X(510) X(511) X(512) X(513) X(3000)
#define SIZED(count) \
    APART static long leaf_##count(void) { volatile uint64_t w[count]; fill(w, count); return count; } \
    APART static long caller_##count(void) { volatile uint64_t w[count]; fill(w, count); use(w); return count; } \
    static void leaf_of_##count(void) { EXPECT(leaf_##count() == count); } \
    static void caller_of_##count(void) { EXPECT(caller_##count() == count); }
SIZES(SIZED)

APART static long add(long a, long b, long c, long d, long e, long f) { return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f; }
static long (*volatile adder)(long, long, long, long, long, long) = add;

#define TAIL_CALL(name, count, callee) \
    APART static long name##_from(long a) { volatile uint64_t w[count]; fill(w, count); return callee(a, 2, 3, 4, 5, 6); } \
    static void name(void) { EXPECT(name##_from(1) == 91); }
TAIL_CALL(tail_call, 24, add)
TAIL_CALL(tail_call_after_loop, 100, add)
TAIL_CALL(tail_call_by_pointer, 1000, adder)

APART static void take_eight(long a, long b, long c, long d, long e, long f, uint64_t g, uint64_t h)
{
    EXPECT(a + b + c + d + e + f == 21 && g == h);
}

APART static void pushed_arguments(void)
{
    take_eight(1, 2, 3, 4, 5, 6, secret, secret);
    EXPECT(one);
}

APART static void saves_rbx(void) { __asm__ volatile("" ::: "rbx"); }

APART static void saved_register(void)
{
    uint64_t held = secret;
    __asm__ volatile("" : "+b"(held));
    saves_rbx();
    __asm__ volatile("" : "+b"(held));
    EXPECT(held == secret);
}

APART static void realigned(void)
{
    volatile uint64_t words[8] __attribute__((aligned(256)));
    fill(words, 8);
    use(words);
}

APART static void from_alloca(void)
{
    for (int round = 0; round < 3; round++)
        fill(alloca(800 * one), 100);
    take_eight(1, 2, 3, 4, 5, 6, secret, secret);
}

APART static void realigned_alloca(void)
{
    volatile uint64_t words[8] __attribute__((aligned(256)));
    fill(words, 8);
    fill(alloca(80 * one), 10);
}

APART static void variable_array(void)
{
    for (int count = 300; count > 0; count -= 100 * one) {
        volatile uint64_t words[count];
        fill(words, count);
        use(words);
    }
    was_left_meanwhile = is_left();
}

APART static int maybe_early(int is_early)
{
    if (is_early)
        return 1;
    volatile uint64_t words[40];
    fill(words, 40);
    use(words);
    return 2;
}

static void shrink_wrapped(void) { EXPECT(maybe_early(0) == 2 && maybe_early(1) == 1); }

APART static __int128 wide(void)
{
    volatile uint64_t words[1000];
    fill(words, 1000);
    return (__int128)5 << 64 | 7;
}

static void result_in_two_registers(void) { EXPECT(wide() == ((__int128)5 << 64 | 7)); }

APART __attribute__((ms_abi)) static void of_windows(void)
{
    volatile uint64_t words[20];
    fill(words, 20);
}

/* The optimiser may see which registers this one writes. */
__attribute__((noinline)) static void in_sight(void)
{
    volatile uint64_t words[20];
    fill(words, 20);
}

#ifdef __SSE2__
#define KEEPING_XMM15(call) \
    register double kept __asm__("xmm15") = 1.5; \
    __asm__ volatile("" : "+x"(kept)); \
    call; \
    __asm__ volatile("" : "+x"(kept)); \
    EXPECT(kept == 1.5)
#else
#define KEEPING_XMM15(call) call
#endif

static void other_convention(void) { KEEPING_XMM15(of_windows()); }

static void live_vectors(void)
{
#ifdef __SSE2__
#define SIXTEEN(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define LOAD(n) double value##n = one + n; __asm__ volatile("" : "+x"(value##n));
#define TEST(n) __asm__ volatile("" : "+x"(value##n));
#define SUM(n) +value##n
    SIXTEEN(LOAD)
    in_sight();
    SIXTEEN(TEST)
    EXPECT(SIXTEEN(SUM) == 136);
#else
    in_sight();
#endif
}

MARKED static void with_mark(void)
{
    volatile uint64_t words[20];
    fill(words, 20);
    fill(alloca(80 * one), 10);
}

static void marked(void) { with_mark(); }

#define CASE(name) {#name, name},
#define SIZED_CASES(count) CASE(leaf_of_##count) CASE(caller_of_##count)
static const struct {
    const char *name;
    void (*run)(void);
} CASES[] = {
    SIZES(SIZED_CASES) CASE(tail_call) CASE(tail_call_after_loop) CASE(tail_call_by_pointer)
    CASE(pushed_arguments) CASE(saved_register) CASE(realigned) CASE(from_alloca) CASE(realigned_alloca)
    CASE(variable_array) CASE(shrink_wrapped) CASE(result_in_two_registers) CASE(other_convention)
    CASE(live_vectors) CASE(marked)
};

APART static void run_on_new_stack(void (*run)(void))
{
    static ucontext_t outer, inner;
    stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    inner.uc_link = &outer;
    makecontext(&inner, run, 0);
    was_left_meanwhile = 0;
    swapcontext(&outer, &inner);
}

int main(void)
{
    if (read(0, (void *)&secret, sizeof secret) != sizeof secret)
        return 2;
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        run_on_new_stack(CASES[i].run);
        printf("%s %s\n", is_wrong ? "wrong" : is_left() || was_left_meanwhile ? "left" : "clean", CASES[i].name);
        if (is_wrong)
            return 1;
    }
    return 0;
}
