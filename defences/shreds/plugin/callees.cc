// SPDX-License-Identifier: MIT-0
// Gives shreds their own copy of each function that they call, so that checks cost other callers
// nothing. A call through a pointer becomes a choice among the functions that it may name.
#include "plugin.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/CallPromotionUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace {

const char *reason_against(StringRef name)
{
    auto is = [&](std::initializer_list<StringRef> names) { return is_contained(names, name); };
    if (is({"exit", "quick_exit", "pthread_exit", "thrd_exit", "longjmp", "_longjmp", "siglongjmp", "__longjmp_chk",
            "setcontext", "swapcontext"}))
        return "leaves the shred without shred_exit";
    if (is({"fork", "_Fork", "vfork", "clone", "daemon", "pthread_create", "thrd_create"}))
        return "would give the shred's registers and key to another task";
    if (is({"sigprocmask", "pthread_sigmask", "sigsuspend", "ppoll", "pselect", "epoll_pwait"}))
        return "could let a signal into the shred";
    return nullptr;
}

std::vector<CallBase *> calls_in(Function &function)
{
    std::vector<CallBase *> calls;
    for (Instruction &instruction : instructions(function))
        if (auto *call = dyn_cast<CallBase>(&instruction); call && !call->isInlineAsm())
            calls.push_back(call);
    return calls;
}

class Copier {
  public:
    Copier(Module &module, const std::vector<Shred> &shreds) : module(module)
    {
        for (Function &function : module)
            if (function.hasAddressTaken())
                named_by_pointers.push_back(&function);
        for (const Shred &shred : shreds) {
            pending.push_back(shred.call->getCalledFunction());
            entering.insert(shred.call->getFunction());
        }
    }

    bool run()
    {
        while (!pending.empty()) {
            Function *function = pending.pop_back_val();
            for (CallBase *call : calls_in(*function))
                if (!call->getCalledFunction())
                    make_direct(*call);
            for (CallBase *call : calls_in(*function))
                if (call->getCalledFunction())
                    redirect(*call);
        }
        return is_sound;
    }

  private:
    Module &module;
    std::vector<Function *> named_by_pointers;
    SmallPtrSet<Function *, 8> entering;
    SmallVector<Function *> pending;
    DenseMap<Function *, Function *> copies;
    bool is_sound = true;

    void refuse(const Instruction &place, const Twine &message)
    {
        report(place, message);
        is_sound = false;
    }

    void make_direct(CallBase &call)
    {
        bool has_target = false;
        for (Function *target : named_by_pointers)
            if (target->getFunctionType() == call.getFunctionType() && !entering.contains(target)) {
                promoteCallWithIfThenElse(call, target);
                has_target = true;
            }
        if (!has_target || !isa<CallInst>(call))
            return refuse(call, "this file takes the address of no function that this pointer could name");
        CallInst::Create(failure(module, "shreds_stray_call"), "", call.getIterator())->setDebugLoc(call.getDebugLoc());
        call.replaceAllUsesWith(PoisonValue::get(call.getType()));
        call.eraseFromParent();
    }

    void redirect(CallBase &call)
    {
        Function *callee = call.getCalledFunction();
        if (const char *reason = reason_against(callee->getName()))
            return refuse(call, "`" + callee->getName() + "` " + reason);
        if (entering.contains(callee))
            return refuse(call, "`" + callee->getName() + "` enters a shred, and shreds do not nest");
        if (callee->isDeclaration() || callee->isInterposable())
            return;
        Function *&copy = copies[callee];
        if (!copy) {
            ValueToValueMapTy values;
            copy = CloneFunction(callee, values);
            copy->setName(callee->getName() + ".in_shred");
            copy->setLinkage(GlobalValue::InternalLinkage);
            mark_as_in_shred(*copy);
            pending.push_back(copy);
        }
        call.setCalledFunction(copy);
    }
};

} // namespace

bool copy_callees(Module &module, const std::vector<Shred> &shreds)
{
    return Copier(module, shreds).run();
}
