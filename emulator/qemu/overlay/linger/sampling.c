/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What generated code may do without the flow log. taint-engine/src/flows/sampler.rs decides. */

#include "qemu/osdep.h"
#include "cpu.h"
#include "linger/internal.h"

enum linger_sampling linger_sampling;
uint8_t linger_noise;

void linger_set_sampling(enum linger_sampling sampling, uint8_t noise)
{
    uint32_t kind = sampling == LINGER_SAMPLE_NOISE ? LINGER_CF_NOISE
                    : sampling == LINGER_SAMPLE_ALL ? LINGER_CF_ALL
                                                    : 0;

    linger_sampling = sampling;
    linger_noise = noise;
    linger_change_kind_everywhere(LINGER_CF_TRACK | kind);
}

void linger_context_changed(void)
{
    if (linger_sampling != LINGER_SAMPLE_NOTHING) {
        linger_engine->context_changed();
    }
}

bool linger_may_go_unlogged(const uint8_t *tags, size_t size)
{
    typedef uint8_t Tags __attribute__((vector_size(16)));
    Tags others = { 0 };
    uint64_t halves[2];
    size_t at = 0;

    if (linger_sampling != LINGER_SAMPLE_NOISE) {
        return linger_sampling == LINGER_SAMPLE_ALL;
    }
    for (; at + sizeof(Tags) <= size; at += sizeof(Tags)) {
        Tags some;

        memcpy(&some, tags + at, sizeof(some));
        others |= some & (Tags)(some != linger_noise);
    }
    memcpy(halves, &others, sizeof(halves));
    for (; at < size; at++) {
        halves[0] |= tags[at] != linger_noise ? tags[at] : 0;
    }
    return !(halves[0] | halves[1]);
}

static uint64_t shadow_word(const uint8_t *host, unsigned size)
{
    return linger_page_is_known_clean(host) ? 0 : ldn_le_p(host + LINGER_SHADOW_OFFSET, size);
}

/*
 * An access to RAM may have left generated code only because it missed the TLB. This does what
 * generated code would have done, which is much quicker than calling the engine. It returns false,
 * and does nothing, if the engine has to see the access.
 */
bool linger_settle_access(uint8_t *host, unsigned memop, bool is_store)
{
    uint64_t *slots = X86_CPU(linger_cpu)->linger_slots;
    unsigned size = memop_size(memop), word = MIN(size, 8);
    uint64_t old[2] = { shadow_word(host, word), size > word ? shadow_word(host + word, word) : 0 };
    uint64_t given[2] = { slots[0], size > word ? slots[1] : 0 };
    uint64_t any_old = old[0] | old[1], any_given = given[0] | given[1];

    if (linger_pages_are_probed || !(memop & LINGER_MO_TRACKED)) {
        return !linger_pages_are_probed && linger_is_plain(memop) && !any_old;
    }
    if (!(any_old | any_given)) {
        return true;
    }
    if (!linger_may_go_unlogged((uint8_t *)old, sizeof(old))) {
        return false;
    }
    if (!is_store) {
        /* A tainted address is left to the engine. */
        if (!any_given) {
            memcpy(slots, old, sizeof(old));
        }
        return !any_given;
    }
    if (linger_permit_of(host) < (any_given ? LINGER_PERMIT_WRITE : LINGER_PERMIT_ERASE) ||
        !linger_may_go_unlogged((uint8_t *)given, sizeof(given))) {
        return false;
    }
    memcpy(host + LINGER_SHADOW_OFFSET, given, size);
    return true;
}
