/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The disks' data comes from the engine. QEMU's block layer only gives their sizes. */

#include "qemu/osdep.h"
#include "block/block.h"
#include "hw/ide/ide-bus.h"
#include "system/block-backend.h"
#include "system/dma.h"
#include "linger/internal.h"

static uint32_t disk_of(const IDEState *s)
{
    return s->bus->bus_id * 2 + s->unit;
}

void linger_ide_pio(IDEState *s, int64_t sector, int count, bool to_disk, LingerDiskDone *done)
{
    bool moved = linger_engine->disk_transfer(disk_of(s), sector * BDRV_SECTOR_SIZE, s->io_buffer,
                                              count * BDRV_SECTOR_SIZE, to_disk);

    done(s, moved ? 0 : -EIO);
}

static bool transfer_segment(IDEState *s, ScatterGatherEntry segment, uint64_t offset, bool to_disk)
{
    while (segment.len) {
        hwaddr size = segment.len;
        void *host = address_space_map(s->sg.as, segment.base, &size, !to_disk,
                                       MEMTXATTRS_UNSPECIFIED);
        struct iovec buffer = { host, size };
        size_t moved;

        if (!host) {
            return false;
        }
        moved = linger_dma(LINGER_ENDPOINT_DISK + disk_of(s), offset, &buffer, 1, 0, size, to_disk);
        address_space_unmap(s->sg.as, host, size, !to_disk, moved);
        linger_dma_ended();
        if (moved != size) {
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

void linger_virtio_dma(BlockBackend *disk, uint64_t offset, QEMUIOVector *buffers, bool to_disk,
                       LingerDiskDone *done, void *request)
{
    /* The command line names the disks `disk0` to `disk3`. */
    uint32_t index = bdrv_get_node_name(blk_bs(disk))[strlen("disk")] - '0';
    size_t moved = linger_dma(LINGER_ENDPOINT_DISK + index, offset, buffers->iov, buffers->niov, 0,
                              buffers->size, to_disk);

    done(request, moved == buffers->size ? 0 : -EINVAL);
    linger_dma_ended();
}
