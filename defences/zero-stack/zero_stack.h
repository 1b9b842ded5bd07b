// SPDX-License-Identifier: GPL-2.0-or-later
#pragma once

#define INCLUDE_STRING
#include "gcc-plugin.h"

#include "context.h"
#include "tree.h"
#include "tree-pass.h"
#include "stringpool.h"
#include "attribs.h"

bool is_chosen(function *function);

// Wraps instructions in AT&T syntax, so that an asm statement assembles whatever -masm selects.
inline std::string in_any_dialect(const std::string &instructions)
{
    return "{|.att_syntax; }" + instructions + "{|.intel_syntax noprefix}";
}

opt_pass *make_frames_pass();
opt_pass *make_alloca_pass();
