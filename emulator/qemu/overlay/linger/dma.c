/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The one way by which a device moves bytes and their tags to or from RAM.
 *
 * QEMU reports every other access by a device too. Such a write clears the tags that it covers,
 * and such a read of tainted bytes is counted as a loss.
 */

#include "qemu/osdep.h"
#include "exec/memory.h"
#include "linger/internal.h"

struct stretch {
    uint8_t *start, *end;
};

/* What the request under way has moved. QEMU reports it again as it unmaps the buffers. */
static GArray *moved;

size_t linger_dma(uint32_t endpoint, uint64_t offset, const struct iovec *buffers, unsigned count,
                  size_t skip, size_t limit, bool to_device)
{
    size_t done = 0;

    moved = moved ? moved : g_array_new(false, false, sizeof(struct stretch));
    for (const struct iovec *buffer = buffers; buffer < buffers + count; buffer++) {
        size_t skipped = MIN(skip, buffer->iov_len);
        size_t size = MIN(buffer->iov_len - skipped, limit - done);
        uint8_t *host = (uint8_t *)buffer->iov_base + skipped;
        struct stretch stretch = { host, host + size };
        ram_addr_t unused;

        skip -= skipped;
        if (!size) {
            continue;
        }
        /* A buffer that is not RAM has been given a stand-in, which has no shadow. */
        if (!memory_region_from_host(host, &unused) ||
            !linger_engine->dma(endpoint, offset + done, host, size, to_device)) {
            break;
        }
        g_array_append_val(moved, stretch);
        done += size;
    }
    return done;
}

void linger_dma_ended(void)
{
    if (moved) {
        g_array_set_size(moved, 0);
    }
}

/* Reports those bytes of a range that `linger_dma` has not moved. */
static void report_rest(MemoryRegion *mr, uint64_t offset, uint64_t size,
                        void (*report)(uint8_t *host, size_t size))
{
    uint8_t *at = (uint8_t *)memory_region_get_ram_ptr(mr) + offset, *end = at + size;

    while (at < end) {
        struct stretch next = { end, end };

        for (unsigned i = 0; moved && i < moved->len; i++) {
            struct stretch stretch = g_array_index(moved, struct stretch, i);

            if (stretch.end > at && stretch.start < next.start) {
                next = stretch;
            }
        }
        if (next.start > at) {
            report(at, next.start - at);
        }
        at = next.end;
    }
}

void linger_ram_written(MemoryRegion *mr, uint64_t offset, uint64_t size)
{
    if (linger_sees_all_accesses) {
        report_rest(mr, offset, size, linger_engine->ram_written);
    }
}

void linger_ram_read(MemoryRegion *mr, uint64_t offset, uint64_t size)
{
    if (linger_has_started) {
        report_rest(mr, offset, size, linger_engine->ram_read);
    }
}
