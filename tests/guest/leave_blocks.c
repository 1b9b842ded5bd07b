/*
 * Puts the secret in three blocks of an allocator. It keeps the first, frees the second as it is, and
 * wipes the third before it frees it. A macro chooses the allocator, which is otherwise `malloc`.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SECRET_BYTES 16
/* An allocator may write its own data over the start of a free block. */
#define OFFSET 60
#define NOIPA __attribute__((noipa))

#if defined APR
#include <apr_pools.h>

static apr_pool_t *pool;

static void *take(size_t size)
{
    apr_initialize();
#ifdef UNMANAGED
    apr_pool_create_unmanaged(&pool);
#else
    apr_pool_create(&pool, NULL);
#endif
    return apr_palloc(pool, size);
}
#define GIVE_BACK(block) apr_pool_destroy(pool)

#elif defined APR_BUCKETS
#include <apr_buckets.h>

static apr_pool_t *pool;

static void *take(size_t size)
{
    apr_initialize();
    apr_pool_create(&pool, NULL);
    return apr_bucket_alloc(size, apr_bucket_alloc_create(pool));
}
#define GIVE_BACK(block) apr_pool_destroy(pool)

#elif defined DEFAULT_HEAP
#include <mimalloc.h>

static mi_heap_t *heap;

/* The first heap is deleted, which keeps its block, and the next one may get its address. */
static void *take(size_t size)
{
    int is_first = !heap;
    mi_heap_t *usual = mi_heap_set_default(heap = mi_heap_new());
    void *block = malloc(size);

    mi_heap_set_default(usual);
    if (is_first)
        mi_heap_delete(heap);
    return block;
}
#define GIVE_BACK(block) mi_heap_destroy(heap)

#elif defined SHRINK
#include <jemalloc/jemalloc.h>

#define FAR 90000
#define take(size) ((char *)mallocx(FAR + size, 0) + FAR)
#define GIVE_BACK(block) xallocx(block - FAR, 20000, 0, 0)

#elif defined ARENA_RESET
#include <jemalloc/jemalloc.h>
#include <stdio.h>

static char reset[32];

static void *take(size_t size)
{
    unsigned arena;

    mallctl("arenas.create", &arena, &(size_t){ sizeof arena }, NULL, 0);
    sprintf(reset, "arena.%u.reset", arena);
    return mallocx(size, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE);
}
#define GIVE_BACK(block) mallctl(reset, NULL, NULL, NULL, 0)

#elif defined POOL || defined OWN_MALLOC
#include <sys/mman.h>

static char *unused;

NOIPA void *pool_take(int flags, size_t size)
{
    unused = unused ?: mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unused += (size + 15) & ~15;
    return unused - ((size + 15) & ~15);
}

NOIPA void pool_give_back(void *block)
{
    *(char **)block = unused;
}
#define take(size) pool_take(0, size)
#define GIVE_BACK pool_give_back

#ifdef STRIPPED_ALLOCATOR
const char message[] = "<jemalloc>: Malformed conf string";
#endif

#ifdef OWN_MALLOC
NOIPA void *malloc(size_t size)
{
    return take(size);
}

NOIPA void free(void *block)
{
}
#undef GIVE_BACK
#define GIVE_BACK free
#endif

#elif defined SLACK
#include <malloc.h>

/* The secret then ends beyond the size that was asked for. */
static void *take(size_t size)
{
    void *block = malloc(size == 100 ? OFFSET + SECRET_BYTES / 2 : size);

    return malloc_usable_size(block) > OFFSET + SECRET_BYTES ? block : NULL;
}
#define GIVE_BACK free

#else
#define take malloc
#define GIVE_BACK free
#endif

static char secret[SECRET_BYTES + 1];
char *kept;

NOIPA static char *copy(size_t size)
{
    char *block = take(size);

    strcpy(block + OFFSET, secret);
#ifdef DUPLICATE
    kept = strdup(secret);
#endif
    return block;
}

NOIPA static void keep(void)
{
    kept = copy(100);
}

NOIPA static void drop(void)
{
    char *block = copy(100);

    GIVE_BACK(block);
    (void)block;
}

NOIPA static void wipe(void)
{
    char *block = copy(700);

    explicit_bzero(block, 700);
    GIVE_BACK(block);
}

int main(void)
{
    if (read(STDIN_FILENO, secret, SECRET_BYTES) != SECRET_BYTES) {
        return 1;
    }
    keep();
    wipe();
    drop();
    return 0;
}
