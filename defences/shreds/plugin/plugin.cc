// SPDX-License-Identifier: MIT-0
// Checks the shreds of a C file, and makes them run on private stacks. See docs/shreds.md.
#include "plugin.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/PassPlugin.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"

StringRef callee_name(const Instruction &instruction)
{
    auto *call = dyn_cast<CallBase>(&instruction);
    return call && call->getCalledFunction() ? call->getCalledFunction()->getName() : "";
}

void report(const Instruction &place, const Twine &message, bool is_error)
{
    // This kind of diagnostic is used because Clang shows it with its source line.
    place.getContext().diagnose(DiagnosticInfoUnsupported(*place.getFunction(), message, place.getDebugLoc(),
                                                          is_error ? DS_Error : DS_Warning));
}

void mark_as_in_shred(Function &function)
{
    function.addFnAttr(IN_SHRED);
    // Stack probes keep a large frame from stepping over the guard page.
    function.addFnAttr("probe-stack", "inline-asm");
}

void promote_locals(Function &function, function_ref<bool(AllocaInst &)> is_chosen)
{
    std::vector<AllocaInst *> locals;
    for (Instruction &instruction : function.getEntryBlock())
        if (auto *local = dyn_cast<AllocaInst>(&instruction); local && isAllocaPromotable(local) && is_chosen(*local))
            locals.push_back(local);
    DominatorTree dominators(function);
    PromoteMemToReg(locals, dominators);
}

FunctionCallee failure(Module &module, StringRef name)
{
    return module.getOrInsertFunction(name, Type::getVoidTy(module.getContext()));
}

namespace {

std::vector<Function *> definitions(Module &module)
{
    std::vector<Function *> functions;
    for (Function &function : module)
        if (!function.isDeclaration())
            functions.push_back(&function);
    return functions;
}

struct Shreds : PassInfoMixin<Shreds> {
    static bool isRequired() { return true; }

    PreservedAnalyses run(Module &module, ModuleAnalysisManager &)
    {
        if (!module.getFunction("shred_enter") && !module.getFunction("shred_exit") &&
            !module.getFunction("spool_alloc"))
            return PreservedAnalyses::all();

        std::vector<Shred> shreds;
        bool is_sound = true;
        for (Function *function : definitions(module))
            is_sound &= outline_shreds(*function, shreds);
        if (is_sound && copy_callees(module, shreds)) {
            for (Function *function : definitions(module))
                promote_locals(*function, [](AllocaInst &) { return true; });
            check_flows(module);
            record_sites(module, shreds);
        }
        return PreservedAnalyses::none();
    }
};

struct Returns : PassInfoMixin<Returns> {
    static bool isRequired() { return true; }

    PreservedAnalyses run(Module &module, ModuleAnalysisManager &)
    {
        for (Function *function : definitions(module))
            if (runs_in_shred(*function))
                check_returns(*function);
        return PreservedAnalyses::none();
    }
};

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo()
{
    return {LLVM_PLUGIN_API_VERSION, "shreds", "1", [](PassBuilder &builder) {
                builder.registerPipelineStartEPCallback(
                    [](ModulePassManager &passes, OptimizationLevel) { passes.addPass(Shreds()); });
                builder.registerOptimizerLastEPCallback(
                    [](ModulePassManager &passes, OptimizationLevel) { passes.addPass(Returns()); });
            }};
}
