// SPDX-License-Identifier: MIT-0
#pragma once

#include <vector>

#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

using namespace llvm;

// Marks each function that runs only on a private stack.
constexpr char IN_SHRED[] = "shred";

// The call of the function that was made of a shred's statements, and the shred_enter before it.
struct Shred {
    CallInst *call, *enter;
};

inline bool runs_in_shred(const Function &function)
{
    return function.hasFnAttribute(IN_SHRED);
}

// Returns an empty name unless the instruction is a direct call.
StringRef callee_name(const Instruction &instruction);
void report(const Instruction &place, const Twine &message, bool is_error = true);
void mark_as_in_shred(Function &function);
// Promotes to a register each local that can be promoted and that `is_chosen` accepts.
void promote_locals(Function &function, function_ref<bool(AllocaInst &)> is_chosen);
FunctionCallee failure(Module &module, StringRef name);

// The plugin's steps, in order. A step that returns false has already reported why.
bool outline_shreds(Function &function, std::vector<Shred> &shreds);
bool copy_callees(Module &module, const std::vector<Shred> &shreds);
void check_flows(Module &module);
void record_sites(Module &module, const std::vector<Shred> &shreds);
// This step runs after inlining.
void check_returns(Function &function);
