/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * All that passes between QEMU and Rust. The Rust side is emulator/src/child/qemu/abi.rs, and
 * emulator/build.rs checks that the two have the same layout.
 *
 * Once the guest runs, every call in either direction is made on the vCPU thread.
 */
#ifndef LINGER_ABI_H
#define LINGER_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LINGER_ABI_VERSION 10

/* Every RAM block lies in one arena, and its shadow lies this far above it. */
#define LINGER_SHADOW_OFFSET ((size_t)9 << 30)

#define LINGER_MAX_ARGS ((size_t)12)

/* Two opcodes that TCG does not have. The first calls `model` with the op's one constant. */
#define LINGER_OP_MODEL 0xffff
/* The second marks the op that follows it as a memory access that must test its shadow. Its
 * first constant is the access's route, which QEMU passes back each time that the access is made.
 * Its second constant is 1 if the address is known to be clean. */
#define LINGER_OP_TRACK 0xfffe

struct linger_temp {
    uint8_t kind;       /* TCGTempKind */
    uint8_t type;       /* TCGType */
    int64_t value;      /* a constant's value, or a global's offset from env */
};

struct linger_op {
    uint16_t opcode;
    uint8_t type;
    uint8_t vece;
    uint8_t outputs;
    uint8_t inputs;
    uint8_t constants;
    uint32_t before;    /* for a new op: the index of the old one that it precedes */
    /* Temps by index, then constants. A call's one constant points to its helper's name. */
    uint64_t args[LINGER_MAX_ARGS];
};

/* A block's temps and ops, or those to add to it. New temps are numbered after the old. */
struct linger_block {
    const struct linger_temp *temps;
    size_t temp_count;
    const struct linger_op *ops;
    size_t op_count;
};

/* Where each part of a CPU's state lies, as an offset from its `env`. */
struct linger_layout {
    uint32_t shadow;
    uint32_t slots;
    uint32_t regs;
    uint32_t hflags;
    uint32_t cr3;
    uint32_t gs_base;
    uint32_t kernel_gs_base;
    uint32_t xcr0;
    uint32_t fpstt;
    uint32_t fpregs;
    uint32_t ft0;
    uint32_t xmm_regs;
    uint32_t xmm_t0;
    uint32_t mmx_t0;
};

/* The part of an access that lies in one page. */
struct linger_piece {
    uint8_t *host;      /* NULL for a device or for a write to ROM */
    uint64_t physical;
    uint32_t size;
};

struct linger_access {
    uint64_t vaddr;
    uintptr_t site;     /* where in generated code it was made; 0 for an interrupt */
    bool is_store;
    bool is_inline;     /* made by a tracking block, so its tags are in the slots */
    bool is_plain;      /* made by a block that does not track */
    uint16_t route;
    struct linger_piece pieces[2];
};

/* Device memory that port I/O reaches. */
enum linger_buffer {
    LINGER_BUFFER_NIC,
    LINGER_BUFFER_UART,
    LINGER_BUFFER_IDE,  /* one for each of the four disks, from here */
};

/* What lies at the far end of a DMA transfer. */
enum linger_endpoint {
    LINGER_ENDPOINT_WIRE,   /* the frame that is being received or sent */
    LINGER_ENDPOINT_DISK,   /* one for each of the four disks, from here */
};

enum linger_restart {
    LINGER_RESTART_WARM,    /* a reset, which keeps RAM */
    LINGER_RESTART_COLD,    /* the power comes back, and RAM is empty */
    LINGER_RESTART_WAKE,    /* the end of a suspend to RAM */
};

/* Which tags generated code moves without the flow log. */
enum linger_sampling {
    LINGER_SAMPLE_NOTHING,
    LINGER_SAMPLE_NOISE,
    LINGER_SAMPLE_ALL,
};

/* Which of those tags it may store to a given page: none, only clean ones, or any. */
enum linger_permit {
    LINGER_PERMIT_NOTHING,
    LINGER_PERMIT_ERASE,
    LINGER_PERMIT_WRITE,
};

/* The functions of the Rust side, which QEMU calls. */
struct linger_engine {
    /* The machine has been built, and has not run yet. */
    void (*start)(const struct linger_layout *layout);
    /* The time that `wake_at` asked for has come. No block is running. */
    void (*tick)(void);
    /* The time that `pause_at` asked for has come. No block is running. */
    void (*paused)(void);
    void (*machine_stopped)(void);
    /* The guest has cut the power. If this returns, it has called `restart`. */
    void (*powered_down)(bool keeps_ram);
    /* The running CPU is about to make way for another. */
    void (*turn_ended)(void);

    /* Gives the shadow ops for a block. `samples` says that it is a sampling block. */
    void (*instrument)(const struct linger_block *block, bool samples,
                       struct linger_block *additions);
    /* Tells whether a block that calls this helper must always track. That is so if the helper
     * could not be restarted once it had met taint. */
    bool (*helper_needs_tracking)(const char *name);
    /* These two give sets of registers, with the general ones in the low 16 bits. */
    uint64_t (*used_registers)(const struct linger_block *block);
    uint64_t (*tainted_registers)(void);
    /* Moves the tags for the helper call with this number. */
    void (*model)(uint32_t site);
    /* The running instruction has faulted, and will not finish. */
    void (*instruction_abandoned)(void);
    /* Moves the tags for an access that is about to be made. If a block that does not track
     * would load taint, this does nothing and returns false. */
    bool (*access)(const struct linger_access *access);
    /* Something other than a CPU's store or `dma` has written to RAM. */
    void (*ram_written)(uint8_t *host, size_t size);
    /* A device has read RAM without `dma`. */
    void (*ram_read)(uint8_t *host, size_t size);
    /* The CPU enters or leaves the kernel, or changes its address space. This is only called
     * while sampling. */
    void (*context_changed)(void);

    void (*probe)(uint64_t pc, uintptr_t site);
    /* Returns false only if the running process surely has no probed function at `pc`. */
    bool (*may_be_probed_function)(uint64_t pc);
    bool (*page_is_probed)(uint64_t vaddr, uint64_t physical);
    /* The guest runs the no-op of linger.h. */
    void (*request)(uintptr_t site);

    /* The port I/O under way moves these bytes of a buffer. */
    void (*port)(uint32_t buffer, uint32_t offset, uint32_t size);
    /* `from` is an offset in the frame being received, or -1 for the card's own bytes. */
    void (*nic_stored)(uint32_t offset, int32_t from, uint32_t size);
    void (*nic_transmit)(uint32_t offset, uint32_t size);
    void (*keyboard_port)(uint8_t scancode);
    void (*serial_sent)(uint8_t byte);
    uint8_t (*control_read)(void);
    uint32_t (*control_pending)(void);
    void (*control_write)(uint8_t byte);

    /* Moves bytes between a disk and its drive's own buffer. */
    bool (*disk_transfer)(uint32_t disk, uint64_t offset, uint8_t *data, size_t size, bool to_disk);
    /* Moves bytes and tags between RAM and an endpoint, unless they go past its end. */
    bool (*dma)(uint32_t endpoint, uint64_t offset, uint8_t *host, size_t size, bool to_device);
    /* The bytes that `dma` has put on the wire are one frame. */
    void (*wire_sent)(void);
};

struct linger_position {
    uint64_t pc;
    uint64_t instructions;
    uint64_t ns;
};

/* The registers that QEMU does not simply keep at an offset of `linger_layout`. */
struct linger_special_registers {
    uint64_t flags;
    uint64_t fs_base;
    uint32_t mxcsr;
    uint16_t x87_control;
    uint16_t x87_status;
    uint32_t selectors[6];  /* es, cs, ss, ds, fs and gs */
};

/* The functions of QEMU, which the Rust side calls. */
struct linger_qemu {
    uint32_t version;
    /* Never returns. */
    void (*run)(int argc, char **argv, const struct linger_engine *engine, bool elastic,
                uint64_t seed);

    /* These return NULL past the last one. */
    const char *(*opcode_name)(uint32_t opcode);
    const char *(*helper_name)(uint32_t index);

    /* Gives the `env` of the CPU with this index, or NULL past the last one. */
    uint8_t *(*cpu_state)(uint32_t cpu);
    /* Gives the index of the CPU whose turn it is. */
    uint32_t (*running_cpu)(void);
    /* Finds the guest instruction that is running at `site`, or the next one if `site` is 0. */
    void (*position)(uint32_t cpu, uintptr_t site, struct linger_position *position);
    uint64_t (*now_ns)(void);
    /* Makes sure that `tick` is called at this guest time, or earlier. */
    void (*wake_at)(uint64_t ns);
    /* Calls `paused` before the instruction that runs at this guest time. */
    void (*pause_at)(uint64_t ns);
    uint8_t *(*ram_block)(const char *name, size_t *size);
    /* The size is 0 for a card that has no memory of its own. */
    uint8_t *(*nic_memory)(size_t *size);

    /*
     * `versions` has a number for each page of main memory. This raises those of the pages that have
     * been written since the last call. It returns a byte for each page, which is 0 only if that has
     * no taint. Without elastic tracking it knows neither, and returns NULL.
     */
    const uint8_t *(*survey_pages)(uint32_t *versions);

    /*
     * Calls `probe` at each of these instructions. In a program, it does so at every address with the
     * same low 12 bits.
     */
    void (*probe_instructions)(const uint64_t *pcs, size_t count);
    /* Like that in a program, but only where `may_be_probed_function` agrees as code is translated. */
    void (*probe_functions)(const uint64_t *pcs, size_t count);
    void (*probe_every_instruction)(void);
    /* Asks `page_is_probed` again for every page. */
    void (*probed_pages_changed)(void);
    /* Says that `page_is_probed` has become true for this page, at every address that maps it.
     * The function above must have been called first. */
    void (*probe_page)(uint8_t *host);

    /* Says that taint has entered a register of the running CPU, or has been stored from one. */
    void (*met_taint)(void);
    /* Must follow each change to the shadow of a page. */
    void (*shadow_changed)(uint8_t *host, bool is_tainted);
    /* `noise` is the tag of a byte that depends on the whole secret. It is odd, and never changes. */
    void (*set_sampling)(enum linger_sampling sampling, uint8_t noise);
    /* The page must hold taint, or have held it until just now. */
    void (*set_permit)(uint8_t *host, enum linger_permit permit);

    /* This may only be called from `start`. */
    bool (*restore)(const char *path);

    /* The rest may only be called from `tick`, `paused` or `powered_down`. */
    bool (*save)(const char *path);
    void (*start_tracking)(void);
    bool (*receive_frame)(const uint8_t *frame, size_t size);
    /* Returns where in the UART's buffer the byte went, or -1 if that is full. */
    int32_t (*receive_serial)(uint8_t byte);
    void (*ring_doorbell)(void);
    void (*key)(uint32_t number, bool down);
    void (*restart)(enum linger_restart how);
    void (*special_registers)(uint32_t cpu, struct linger_special_registers *registers);
    /* Like fork(2). The machine can run on in both processes. */
    int32_t (*fork)(void);
};

extern const struct linger_qemu linger_qemu;

#endif
