// SPDX-License-Identifier: MIT-0
// Generates the code that enters a shred, and the checks of return addresses inside it.
#include "plugin.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

#include "../layout.h"

namespace {

// The record is a `struct site` of library/enter.c. Each copy that inlining makes has its own.
const char GATE[] = R"(
    leaq 2f(%rip), %rdx
    call shred_enter
1:  .pushsection shred_sites, "a"
    .balign 4
2:  .long 1b - ., ${4:c} - ., ${5:c} - .
    .popsection)";

// The gate's asm constraints. It clobbers the same registers as a function call.
std::string gate_constraints()
{
    std::string text = "={di},={si},0,1,i,i";
    auto clobber = [&](const Twine &name) { text += (",~{" + name + "}").str(); };
    for (const char *name : {"rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "st", "flags", "fpsr", "memory"})
        clobber(name);
    for (int i = 0; i < 32; i++)
        clobber("xmm" + Twine(i));
    for (int i = 0; i < 8; i++)
        clobber("k" + Twine(i));
    for (int i = 1; i < 8; i++)
        clobber("st(" + Twine(i) + ")");
    return text;
}

// A frame holds the body's arguments, and then the number of the shred_exit that it reached.
Function *make_unpacker(Function &body, StructType *frame)
{
    IRBuilder<> builder(body.getContext());
    auto *type = FunctionType::get(builder.getVoidTy(), builder.getPtrTy(), false);
    Function *unpacker = Function::Create(type, GlobalValue::InternalLinkage, body.getName() + ".start", body.getParent());
    unpacker->setUWTableKind(body.getUWTableKind());
    mark_as_in_shred(*unpacker);

    builder.SetInsertPoint(BasicBlock::Create(body.getContext(), "", unpacker));
    auto field = [&](unsigned index) { return builder.CreateStructGEP(frame, unpacker->getArg(0), index); };
    SmallVector<Value *> arguments;
    for (Argument &argument : body.args())
        arguments.push_back(builder.CreateLoad(argument.getType(), field(argument.getArgNo())));
    CallInst *exit = builder.CreateCall(&body, arguments);
    // The unpacker has no line information, so the body would lose its own if it were inlined there.
    exit->setIsNoInline();
    if (!exit->getType()->isVoidTy())
        builder.CreateStore(exit, field(body.arg_size()));
    builder.CreateRetVoid();
    return unpacker;
}

void record_site(const Shred &shred, GlobalVariable *unit)
{
    CallInst *call = shred.call;
    SmallVector<Type *> fields(call->getFunctionType()->params());
    if (!call->getType()->isVoidTy())
        fields.push_back(call->getType());
    StructType *frame_type = StructType::get(call->getContext(), fields);
    Value *frame = IRBuilder<>(&call->getFunction()->getEntryBlock().front()).CreateAlloca(frame_type);

    IRBuilder<> builder(call);
    auto field = [&](unsigned index) { return builder.CreateStructGEP(frame_type, frame, index); };
    for (unsigned i = 0; i < call->arg_size(); i++)
        builder.CreateStore(call->getArgOperand(i), field(i));
    Type *number = builder.getInt32Ty(), *pointer = builder.getPtrTy();
    auto *gate_type = FunctionType::get(StructType::get(number, pointer), {number, pointer, pointer, pointer}, false);
    builder.CreateCall(InlineAsm::get(gate_type, GATE, gate_constraints(), /*hasSideEffects=*/true, /*isAlignStack=*/true),
                       {shred.enter->getArgOperand(0), frame, make_unpacker(*call->getCalledFunction(), frame_type), unit});
    if (!call->getType()->isVoidTy())
        call->replaceAllUsesWith(builder.CreateLoad(call->getType(), field(call->arg_size())));
    call->eraseFromParent();
    shred.enter->eraseFromParent();
}

// The addresses of the function's return address and of its copy.
std::pair<Value *, Value *> return_slots(IRBuilder<> &builder)
{
    Value *slot = builder.CreateIntrinsic(Intrinsic::addressofreturnaddress, {builder.getPtrTy()}, {});
    return {slot, builder.CreatePtrAdd(slot, builder.getInt64(-SHRED_SHADOW_DISTANCE))};
}

Value *load(IRBuilder<> &builder, Value *slot)
{
    return builder.CreateLoad(builder.getPtrTy(), slot, /*isVolatile=*/true);
}

} // namespace

void record_sites(Module &module, const std::vector<Shred> &shreds)
{
    Type *byte = Type::getInt8Ty(module.getContext());
    auto *unit = new GlobalVariable(module, byte, /*isConstant=*/false, GlobalValue::InternalLinkage,
                                    Constant::getNullValue(byte), "shred_unit");
    for (const Shred &shred : shreds)
        record_site(shred, unit);
}

void check_returns(Function &function)
{
    SmallVector<Instruction *> returns;
    for (BasicBlock &block : function)
        if (isa<ReturnInst>(block.getTerminator()))
            returns.push_back(block.getTerminatingMustTailCall() ?: block.getTerminator());

    IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    auto [slot, copy] = return_slots(builder);
    builder.CreateStore(load(builder, slot), copy, /*isVolatile=*/true);
    for (Instruction *last : returns) {
        builder.SetInsertPoint(last);
        auto [slot, copy] = return_slots(builder);
        Value *differs = builder.CreateICmpNE(load(builder, slot), load(builder, copy));
        builder.SetInsertPoint(SplitBlockAndInsertIfThen(differs, last, /*Unreachable=*/true));
        builder.CreateCall(failure(*function.getParent(), "shreds_stray_return"));
    }
}
