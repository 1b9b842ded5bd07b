/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The player's side of the network card, the serial ports, the keyboard and the control device. */

#include "qemu/osdep.h"
#include "chardev/char.h"
#include "exec/address-spaces.h"
#include "hw/char/serial.h"
#include "hw/net/ne2000.h"
#include "ui/input.h"
#include "linger/internal.h"

#define CONTROL_PORT 0x0f00
#define CONTROL_DATA 0
#define CONTROL_PENDING 4

static NICState *nic;
static const uint8_t *frame_being_received;
static Chardev *console, *doorbell;

static void find_nic(NICState *found, void *unused)
{
    nic = found;
}

uint8_t *linger_nic_memory(size_t *size)
{
    NE2000State *ne2000 = nic->opaque;

    if (strcmp(qemu_get_queue(nic)->model, "ne2k_pci")) {
        *size = 0;
        return NULL;
    }
    *size = sizeof(ne2000->mem);
    return ne2000->mem;
}

bool linger_receive_frame(const uint8_t *frame, size_t size)
{
    NetClientState *queue = qemu_get_queue(nic);
    bool is_received;

    frame_being_received = frame;
    is_received = queue->info->receive(queue, frame, size) > 0;
    linger_dma_ended();
    return is_received;
}

void linger_send_frame(const struct iovec *buffers, unsigned count)
{
    linger_dma(LINGER_ENDPOINT_WIRE, 0, buffers, count, 0, SIZE_MAX, true);
    linger_engine->wire_sent();
}

void linger_nic_stored(uint32_t offset, const uint8_t *from, uint32_t size)
{
    /* The card is also reset while the machine is built. */
    if (nic) {
        linger_engine->nic_stored(offset, from ? from - frame_being_received : -1, size);
    }
}

void linger_nic_transmit(uint32_t offset, uint32_t size)
{
    linger_engine->nic_transmit(offset, size);
}

void linger_nic_port(uint32_t offset, uint32_t size)
{
    /* As in ne2000_mem_readw() and its kin. */
    if (size > 1) {
        offset &= ~1;
    }
    if (offset < 32 || (offset >= NE2000_PMEM_START && offset + size <= NE2000_MEM_SIZE)) {
        linger_engine->port(LINGER_BUFFER_NIC, offset, size);
    }
}

/* Where the UART keeps the received byte that has `ahead` others before it. */
static uint32_t uart_position(const SerialState *s, uint32_t ahead)
{
    bool has_fifo = s->fcr & 1;

    return has_fifo ? (s->recv_fifo.head + ahead) % UART_FIFO_LENGTH : UART_FIFO_LENGTH;
}

int32_t linger_receive_serial(uint8_t byte)
{
    const SerialState *s = console->be->opaque;
    uint32_t position = uart_position(s, s->recv_fifo.num);

    if (qemu_chr_be_can_write(console) < 1) {
        return -1;
    }
    qemu_chr_be_write(console, &byte, 1);
    return position;
}

void linger_uart_port(SerialState *s)
{
    bool is_empty = (s->fcr & 1) && !s->recv_fifo.num;

    if (s == console->be->opaque && !is_empty) {
        linger_engine->port(LINGER_BUFFER_UART, uart_position(s, 0), 1);
    }
}

void linger_ring_doorbell(void)
{
    /* A full FIFO is a bell that is ringing already. */
    if (qemu_chr_be_can_write(doorbell) > 0) {
        qemu_chr_be_write(doorbell, (const uint8_t *)"\n", 1);
    }
}

static int console_write(Chardev *chr, const uint8_t *bytes, int count)
{
    for (int i = 0; i < count; i++) {
        linger_engine->serial_sent(bytes[i]);
    }
    return count;
}

static void console_class_init(ObjectClass *class, void *unused)
{
    CHARDEV_CLASS(class)->chr_write = console_write;
}

static const TypeInfo types[] = {
    { .name = "chardev-linger", .parent = TYPE_CHARDEV, .class_init = console_class_init },
};
DEFINE_TYPES(types)

void linger_key(uint32_t number, bool down)
{
    qemu_input_event_send_key_number(NULL, number, down);
}

void linger_keyboard_port(uint8_t scancode)
{
    linger_engine->keyboard_port(scancode);
}

static uint64_t control_read(void *unused, hwaddr port, unsigned size)
{
    if (port == CONTROL_DATA && size == 1) {
        return linger_engine->control_read();
    }
    return port == CONTROL_PENDING ? linger_engine->control_pending() : 0;
}

static void control_write(void *unused, hwaddr port, uint64_t value, unsigned size)
{
    if (port == CONTROL_DATA && size == 1) {
        linger_engine->control_write(value);
    }
}

void linger_attach_devices(void)
{
    static const MemoryRegionOps control_ops = {
        .read = control_read,
        .write = control_write,
        .endianness = DEVICE_LITTLE_ENDIAN,
    };
    static MemoryRegion control;

    memory_region_init_io(&control, NULL, &control_ops, NULL, "linger-control", 8);
    memory_region_add_subregion(get_system_io(), CONTROL_PORT, &control);

    qemu_foreach_nic(find_nic, NULL);
    console = qemu_chr_find("console");
    doorbell = qemu_chr_find("doorbell");
    assert(nic && console && doorbell);
}
