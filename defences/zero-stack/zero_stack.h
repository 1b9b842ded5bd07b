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

// For an asm statement whose instructions are in AT&T's syntax, whatever -masm says.
inline std::string in_any_dialect(const std::string &instructions)
{
    return "{|.att_syntax; }" + instructions + "{|.intel_syntax noprefix}";
}

opt_pass *make_frames_pass();
opt_pass *make_alloca_pass();
