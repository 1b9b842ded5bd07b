// SPDX-License-Identifier: MIT-0
// Finds the statements between shred_enter and shred_exit, and makes a function of them. Otherwise
// their variables, and whatever the compiler spills, would lie in a frame on the ordinary stack.
#include "plugin.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/CodeExtractor.h"
#include "llvm/Transforms/Utils/Local.h"

namespace {

using Blocks = SetVector<BasicBlock *>;

struct Region {
    CallInst *enter;
    Blocks blocks;
};

std::vector<CallInst *> calls_of(Function &function, StringRef name)
{
    std::vector<CallInst *> calls;
    for (Instruction &instruction : instructions(function))
        if (isa<CallInst>(instruction) && callee_name(instruction) == name)
            calls.push_back(cast<CallInst>(&instruction));
    return calls;
}

// Each call of shred_enter or shred_exit has a basic block to itself.
bool is_enter(const BasicBlock *block)
{
    return callee_name(block->front()) == "shred_enter";
}

bool is_exit(const BasicBlock *block)
{
    return callee_name(block->front()) == "shred_exit";
}

void isolate(CallInst *call)
{
    call->getParent()->splitBasicBlock(call)->splitBasicBlock(call->getNextNode());
}

Blocks ordinary_blocks(Function &function, const std::vector<CallInst *> &exits)
{
    Blocks blocks;
    blocks.insert(&function.getEntryBlock());
    for (CallInst *exit : exits)
        blocks.insert(exit->getParent());
    for (size_t i = 0; i < blocks.size(); i++)
        if (!is_enter(blocks[i]))
            blocks.insert(succ_begin(blocks[i]), succ_end(blocks[i]));
    return blocks;
}

bool refuse(const Instruction &place, const Twine &message)
{
    report(place, message);
    return false;
}

// `claimed` has the blocks of the function's earlier shreds.
bool explore(Region &region, const Blocks &ordinary, Blocks &claimed)
{
    unsigned line = region.enter->getDebugLoc() ? region.enter->getDebugLoc().getLine() : 0;
    std::string unclosed = "this path leaves the shred of line " + std::to_string(line) + " without shred_exit";

    region.blocks.insert(region.enter->getParent()->getSingleSuccessor());
    for (size_t i = 0; i < region.blocks.size(); i++) {
        BasicBlock *block = region.blocks[i];
        Instruction *last = block->getTerminator();
        if (!claimed.insert(block))
            return refuse(*region.enter, "a shred has one shred_enter; choose its pool with a variable");
        if (isa<ReturnInst, InvokeInst>(last))
            return refuse(*last, unclosed);
        for (Instruction &instruction : *block)
            if (isa<AllocaInst>(instruction))
                return refuse(instruction, "a shred can have an array of variable length only in a function that it calls");
        for (BasicBlock *next : successors(block)) {
            if (is_enter(next))
                return refuse(next->front(), "shred_enter inside the shred of line " + Twine(line));
            if (is_exit(next))
                continue;
            if (ordinary.contains(next))
                return refuse(last->getDebugLoc() ? *last : *region.enter, unclosed);
            region.blocks.insert(next);
        }
    }
    return true;
}

bool is_in(const Region &region, User *user)
{
    return region.blocks.contains(cast<Instruction>(user)->getParent());
}

bool outline(Function &function, const Region &region, std::vector<Shred> &shreds)
{
    std::vector<AllocaInst *> own_locals;
    for (Instruction &instruction : function.getEntryBlock())
        if (isa<AllocaInst>(instruction) && all_of(instruction.users(), [&](User *it) { return is_in(region, it); }))
            own_locals.push_back(cast<AllocaInst>(&instruction));
    for (AllocaInst *local : own_locals)
        local->moveBefore(&region.blocks.front()->front());

    CodeExtractor extractor(region.blocks.getArrayRef(), nullptr, false, nullptr, nullptr, nullptr,
                            /*AllowVarArgs=*/false, /*AllowAlloca=*/true, nullptr, "shred");
    Function *body = extractor.extractCodeRegion(CodeExtractorAnalysisCache(function));
    if (!body)
        return refuse(*region.enter, "this shred cannot be made a function; does it use va_start or a label's address?");
    for (AllocaInst *local : own_locals)
        local->moveBefore(&body->getEntryBlock().front());
    mark_as_in_shred(*body);

    auto *call = cast<CallInst>(body->user_back());
    call->setDebugLoc(region.enter->getDebugLoc());
    shreds.push_back({call, region.enter});
    return true;
}

} // namespace

bool outline_shreds(Function &function, std::vector<Shred> &shreds)
{
    removeUnreachableBlocks(function);
    auto enters = calls_of(function, "shred_enter"), exits = calls_of(function, "shred_exit");
    for_each(enters, isolate);
    for_each(exits, isolate);

    Blocks ordinary = ordinary_blocks(function, exits), claimed;
    std::vector<Region> regions;
    for (CallInst *enter : enters)
        if (!explore(regions.emplace_back(Region{enter, {}}), ordinary, claimed))
            return false;
    for (CallInst *exit : exits)
        if (!claimed.contains(exit->getParent()->getSinglePredecessor()))
            return refuse(*exit, "shred_exit with no shred_enter before it in this function");

    // A local that no shred assigns to is passed to the shred by value.
    promote_locals(function, [&](AllocaInst &local) {
        return none_of(local.users(), [&](User *it) {
            return isa<StoreInst>(it) && claimed.contains(cast<StoreInst>(it)->getParent());
        });
    });
    if (!all_of(regions, [&](const Region &region) { return outline(function, region, shreds); }))
        return false;
    for (CallInst *exit : exits)
        exit->eraseFromParent();
    return true;
}
