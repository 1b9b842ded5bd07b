/* SPDX-License-Identifier: MIT-0 */
/*
 * Support for the G1 collector. A region's top is the end of its used part. Every pause that frees
 * or compacts a region lowers its top, and no pause raises a top and then lowers it, so zeroing
 * from the new top to the old one is enough. G1 gives a region back to the kernel only between
 * pauses, when the region is already zero.
 */
#include <stdlib.h>

#include "zero-jvm.h"

struct note {
    char *top;
    /* This is zero unless the region starts a humongous object. */
    struct array_identity humongous;
};

static struct {
    size_t regions, length, bottom, top, tag;
} at;
static char **collected_heap;
static size_t *region_size;
static int starts_humongous;
/* The state of each region before a pause. There is a note for every region that the heap can have. */
static struct note *notes;

static size_t region_count(void)
{
    return AT(size_t, *collected_heap, at.length);
}

/* Returns NULL if the region has never been committed. */
static const char *region_at(size_t index)
{
    return AT(char **, *collected_heap, at.regions)[index];
}

static struct note note_of(const char *region)
{
    struct note note = { .top = AT(char *, region, at.top) };

    if (AT(int, region, at.tag) == starts_humongous)
        note.humongous = identity_of(AT(char *, region, at.bottom));
    return note;
}

/*
 * G1 pads the rest of a humongous object's last region with filler objects, which still contain
 * whatever was there before.
 */
static void wipe_fillers_after(size_t index)
{
    char *object = AT(char *, region_at(index), at.bottom);
    size_t size = shape_of(object).size;

    if (size == 0)
        return;
    char *top = AT(char *, region_at(index + (size - 1) / *region_size), at.top);
    for (char *filler = object + size; filler < top;) {
        struct object_shape shape = shape_of(filler);

        if (shape.size == 0)
            return;
        wipe(filler + shape.header, filler + shape.size);
        filler += shape.size;
    }
}

static void before(void)
{
    if (!notes && !(notes = calloc(region_count(), sizeof *notes)))
        refuse("out of memory");
    for (size_t i = 0; i < region_count(); i++) {
        if (region_at(i))
            notes[i] = note_of(region_at(i));
    }
}

static void after(void)
{
    for (size_t i = 0; notes && i < region_count(); i++) {
        if (!region_at(i))
            continue;
        struct note then = notes[i], now = note_of(region_at(i));

        wipe(now.top, then.top);
        if (now.humongous.class &&
            (now.humongous.class != then.humongous.class || now.humongous.length != then.humongous.length))
            wipe_fillers_after(i);
        notes[i] = now;
    }
}

static void prepare(void *libjvm __attribute__((unused)))
{
    size_t table = field_offset("G1CollectedHeap", "_hrm") + field_offset("HeapRegionManager", "_regions");

    collected_heap = static_field("Universe", "_collectedHeap");
    region_size = static_field("HeapRegion", "GrainBytes");
    starts_humongous = int_constant("HeapRegionType::StartsHumongousTag");
    at.regions = table + field_offset("G1HeapRegionTable", "_base");
    at.length = table + field_offset("G1HeapRegionTable", "_length");
    at.bottom = field_offset("HeapRegion", "_bottom");
    at.top = field_offset("HeapRegion", "_top");
    at.tag = field_offset("HeapRegion", "_type") + field_offset("HeapRegionType", "_tag");
    prepare_objects();
}

const struct collector g1_collector = { prepare, before, after };
