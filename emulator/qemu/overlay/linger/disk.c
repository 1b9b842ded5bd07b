/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The IDE drives' data comes from the engine. QEMU's block layer only gives their sizes. */

#include "qemu/osdep.h"
#include "hw/ide/ide-bus.h"
#include "system/dma.h"
#include "linger/internal.h"

static uint32_t disk_of(const IDEState *s)
{
    return s->bus->bus_id * 2 + s->unit;
}

void linger_ide_pio(IDEState *s, int64_t sector, int count, bool to_disk, LingerDiskDone *done)
{
    bool moved = linger_engine->disk_transfer(disk_of(s), sector * BDRV_SECTOR_SIZE, s->io_buffer,
                                              count * BDRV_SECTOR_SIZE, to_disk, false);

    done(s, moved ? 0 : -EIO);
}

static bool transfer_segment(IDEState *s, ScatterGatherEntry segment, uint64_t offset, bool to_disk)
{
    while (segment.len) {
        hwaddr size = segment.len;
        ram_addr_t unused;
        uint8_t *host = address_space_map(s->sg.as, segment.base, &size, !to_disk,
                                          MEMTXATTRS_UNSPECIFIED);
        bool is_ram = host && memory_region_from_host(host, &unused);

        /* Unmapping clears the shadow of what was written, so it comes first. RAM stays put. */
        if (host) {
            address_space_unmap(s->sg.as, host, size, !to_disk, is_ram ? size : 0);
        }
        if (!is_ram ||
            !linger_engine->disk_transfer(disk_of(s), offset, host, size, to_disk, true)) {
            return false;
        }
        segment.base += size;
        segment.len -= size;
        offset += size;
    }
    return true;
}

void linger_ide_dma(IDEState *s, uint64_t offset, bool to_disk, LingerDiskDone *done)
{
    for (int i = 0; i < s->sg.nsg; i++) {
        if (!transfer_segment(s, s->sg.sg[i], offset, to_disk)) {
            done(s, -EINVAL);
            return;
        }
        offset += s->sg.sg[i].len;
    }
    done(s, 0);
}

void linger_ide_port(IDEState *s, const uint8_t *end)
{
    linger_engine->port(LINGER_BUFFER_IDE + disk_of(s), s->data_ptr - s->io_buffer,
                        end - s->data_ptr);
}
