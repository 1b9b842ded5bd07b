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

bool linger_may_go_unlogged(const uint8_t *tags, size_t size)
{
    uint8_t is_other = 0;

    if (linger_sampling != LINGER_SAMPLE_NOISE) {
        return linger_sampling == LINGER_SAMPLE_ALL;
    }
    for (size_t i = 0; i < size; i++) {
        is_other |= (tags[i] != 0) & (tags[i] != linger_noise);
    }
    return !is_other;
}
