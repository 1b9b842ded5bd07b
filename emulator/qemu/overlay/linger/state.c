/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Saves a machine that holds no taint, and starts another from that. */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/ram_addr.h"
#include "io/channel-file.h"
#include "migration/global_state.h"
#include "migration/qemu-file.h"
#include "migration/savevm.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "linger/internal.h"

#define END_OF_BLOCK UINT64_MAX

static int save_block(RAMBlock *block, void *file)
{
    qemu_put_be64(file, block->used_length);
    for (size_t offset = 0; offset < block->used_length; offset += TARGET_PAGE_SIZE) {
        if (!buffer_is_zero(block->host + offset, TARGET_PAGE_SIZE)) {
            qemu_put_be64(file, offset);
            qemu_put_buffer(file, block->host + offset, TARGET_PAGE_SIZE);
        }
    }
    qemu_put_be64(file, END_OF_BLOCK);
    return 0;
}

/* Both machines have the same blocks, in the same order. */
static int load_block(RAMBlock *block, void *file)
{
    uint64_t size = qemu_get_be64(file), offset;

    if (qemu_file_get_error(file) || qemu_ram_resize(block, size, NULL)) {
        return -1;
    }
    madvise(block->host, size, MADV_DONTNEED);
    while ((offset = qemu_get_be64(file)) != END_OF_BLOCK) {
        if (qemu_file_get_error(file) || offset > size - TARGET_PAGE_SIZE) {
            return -1;
        }
        qemu_get_buffer(file, block->host + offset, TARGET_PAGE_SIZE);
        memory_region_set_dirty(block->mr, offset, TARGET_PAGE_SIZE);
    }
    return 0;
}

bool linger_save(const char *path)
{
    g_autoptr(QIOChannelFile) channel = qio_channel_file_new_path(path, O_WRONLY | O_CREAT, 0600, &error_fatal);
    QEMUFile *file = qemu_file_new_output(QIO_CHANNEL(channel));
    bool failed;

    global_state_store();
    failed = qemu_ram_foreach_block(save_block, file) || qemu_save_device_state(file);
    return !qemu_fclose(file) && !failed;
}

bool linger_restore(const char *path)
{
    g_autoptr(QIOChannelFile) channel = qio_channel_file_new_path(path, O_RDONLY, 0, &error_fatal);
    g_autoptr(QEMUFile) file = qemu_file_new_input(QIO_CHANNEL(channel));

    linger_begin_noting_writes();
    return !qemu_ram_foreach_block(load_block, file) && qemu_get_be32(file) == QEMU_VM_FILE_MAGIC &&
           qemu_get_be32(file) == QEMU_VM_FILE_VERSION && !qemu_load_device_state(file);
}
