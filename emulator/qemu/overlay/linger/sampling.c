/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What generated code may do without the flow log. taint-engine/src/flows/sampler.rs decides. */

#include "qemu/osdep.h"
#include "cpu.h"
#include "linger/internal.h"

enum linger_sampling linger_sampling;
uint8_t linger_noise;

void linger_set_sampling(enum linger_sampling sampling, uint8_t noise)
{
    linger_sampling = sampling;
    linger_noise = noise;
    linger_change_kind(LINGER_CF_TRACK | (sampling == LINGER_SAMPLE_NOISE ? LINGER_CF_NOISE
                                          : sampling == LINGER_SAMPLE_ALL ? LINGER_CF_ALL
                                                                          : 0));
}

void linger_context_changed(void)
{
    if (linger_sampling != LINGER_SAMPLE_NOTHING) {
        linger_engine->context_changed();
    }
}

/* Noise is odd, so the low bit of each byte rebuilds a word that holds nothing else. */
static uint64_t not_noise(uint64_t tags)
{
    return (tags & UINT64_C(0x0101010101010101)) * linger_noise ^ tags;
}

bool linger_may_go_unlogged(const uint8_t *tags, size_t size)
{
    uint64_t others = 0;
    size_t at = 0;

    if (linger_sampling != LINGER_SAMPLE_NOISE) {
        return linger_sampling == LINGER_SAMPLE_ALL;
    }
    for (; at + 8 <= size; at += 8) {
        others |= not_noise(ldq_he_p(tags + at));
    }
    for (; at < size; at++) {
        others |= not_noise(tags[at]);
    }
    return !others;
}
