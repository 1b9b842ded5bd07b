/* SPDX-License-Identifier: MIT-0 */
/*
 * The Serial collector. One pause may hold a young collection and several full ones, may move the
 * borders of the spaces, and ends by making the allocation that had failed. So this remembers
 * addresses, not spaces, and zeroes those that hold no object afterwards.
 */
#include "zero-jvm.h"

/* The survivor spaces are ordered by address, because `from` and `to` swap roles. */
enum { EDEN, LOW_SURVIVOR, HIGH_SURVIVOR, OLD, SPACES };
enum { YOUNG_GENERATION, OLD_GENERATION, GENERATIONS };

struct range {
    char *start, *end;
};

struct heap {
    struct space {
        char *bottom, *top;
        /*
         * The space's top at the end of the last collection. Memory above it has been allocated
         * since, but not yet written.
         */
        char *mark;
    } spaces[SPACES];
    struct generation {
        struct range committed;
        unsigned collections;
    } generations[GENERATIONS];
};

static struct {
    size_t generation[GENERATIONS], eden, from, to, old;
    size_t bottom, top, mark, low, high, collections;
} at;
static char **collected_heap;
static struct heap at_start, at_last_finish;

static struct space read_space(const char *generation, size_t which)
{
    const char *space = AT(char *, generation, which);

    return (struct space){
        .bottom = AT(char *, space, at.bottom),
        .top = AT(char *, space, at.top),
        .mark = AT(char *, space, at.mark),
    };
}

static struct heap read_heap(void)
{
    const char *young = AT(char *, *collected_heap, at.generation[YOUNG_GENERATION]);
    const char *old = AT(char *, *collected_heap, at.generation[OLD_GENERATION]);
    struct space from = read_space(young, at.from), to = read_space(young, at.to);
    struct heap heap = { .spaces = {
        [EDEN] = read_space(young, at.eden),
        [LOW_SURVIVOR] = from.bottom < to.bottom ? from : to,
        [HIGH_SURVIVOR] = from.bottom < to.bottom ? to : from,
        [OLD] = read_space(old, at.old),
    } };

    for (int i = 0; i < GENERATIONS; i++) {
        const char *generation = i == YOUNG_GENERATION ? young : old;

        heap.generations[i] = (struct generation){
            .committed = { AT(char *, generation, at.low), AT(char *, generation, at.high) },
            .collections = AT(unsigned, generation, at.collections),
        };
    }
    return heap;
}

static unsigned collections_between(const struct heap *then, const struct heap *now, int generation)
{
    return now->generations[generation].collections - then->generations[generation].collections;
}

static unsigned all_collections_between(const struct heap *then, const struct heap *now)
{
    return collections_between(then, now, YOUNG_GENERATION) + collections_between(then, now, OLD_GENERATION);
}

/* Passes to `erase` each part of the range that is committed, and in no space's [bottom, mark). */
static void erase_free(const struct heap *heap, char *start, char *end, void (*erase)(char *, char *))
{
    for (int i = 0; i < SPACES; i++) {
        struct range committed = heap->generations[i == OLD ? OLD_GENERATION : YOUNG_GENERATION].committed;
        char *next = i < HIGH_SURVIVOR ? heap->spaces[i + 1].bottom : committed.end;

        erase(GREATEST(start, heap->spaces[i].mark), LEAST(end, next));
    }
}

static void before(void)
{
    at_start = read_heap();
}

static void after(void)
{
    struct heap now = read_heap();
    unsigned collections = all_collections_between(&at_start, &now);
    size_t young_used = 0;

    /* Native code blocked the collection, so the marks are stale. */
    if (collections == 0)
        return;

    for (int i = 0; i < SPACES; i++) {
        erase_free(&now, at_start.spaces[i].bottom, at_start.spaces[i].top, wipe);
        if (i != OLD)
            young_used += at_start.spaces[i].top - at_start.spaces[i].bottom;
    }
    if (all_collections_between(&at_last_finish, &at_start) > 0) {
        /* Agents are not told of the collection that a heap dump or a histogram starts with. */
        erase_free(&now, NULL, (char *)UINTPTR_MAX, wipe_if_dirty);
    } else if (collections > 1) {
        /*
         * Between two collections in one pause, any space may have grown by as much as the young
         * generation held.
         */
        for (int i = 0; i < SPACES; i++)
            erase_free(&now, at_start.spaces[i].top, at_start.spaces[i].top + young_used, wipe_if_dirty);
    }
    at_last_finish = now;
}

/* A full collection shrinks the heap before it ends, and the kernel does not zero what it gets back. */
static void before_uncommit(char *start, char *end)
{
    /* The old generation is created last, so the heap is incomplete until it exists. */
    if (!*collected_heap || !AT(char *, *collected_heap, at.generation[OLD_GENERATION]))
        return;

    struct heap now = read_heap();
    for (int i = 0; i < GENERATIONS; i++) {
        struct range committed = now.generations[i].committed;

        if (start < committed.end && committed.start < end) {
            wipe_if_dirty(GREATEST(start, committed.start), LEAST(end, committed.end));
            finish_wiping();
        }
    }
}

static void prepare(void *libjvm)
{
    size_t virtual_space = field_offset("Generation", "_virtual_space");

    collected_heap = static_field("Universe", "_collectedHeap");
    at.generation[YOUNG_GENERATION] = field_offset("GenCollectedHeap", "_young_gen");
    at.generation[OLD_GENERATION] = field_offset("GenCollectedHeap", "_old_gen");
    at.eden = field_offset("DefNewGeneration", "_eden_space");
    at.from = field_offset("DefNewGeneration", "_from_space");
    at.to = field_offset("DefNewGeneration", "_to_space");
    at.old = field_offset("TenuredGeneration", "_the_space");
    at.bottom = field_offset("Space", "_bottom");
    at.top = field_offset("ContiguousSpace", "_top");
    at.mark = field_offset("ContiguousSpace", "_saved_mark_word");
    at.low = virtual_space + field_offset("VirtualSpace", "_low");
    at.high = virtual_space + field_offset("VirtualSpace", "_high");
    at.collections =
        field_offset("Generation", "_stat_record") + field_offset("Generation::StatRecord", "invocations");
    intercept_uncommit(libjvm, before_uncommit);
}

const struct collector serial_collector = { prepare, before, after };
