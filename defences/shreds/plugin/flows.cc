// SPDX-License-Identifier: MIT-0
// Follows pool data, and pointers to it, through the whole file. It ignores the order of
// statements, and looks at a function once for each call of it.
#include "memory.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"

namespace {

// A function, and the call site that it is analysed for. A null call stands for callers in other files.
using Visit = std::pair<Function *, CallBase *>;

bool is_declaration_of_public(const Value *value)
{
    auto *call = dyn_cast<CallBase>(value);
    return call && call->isInlineAsm() && cast<InlineAsm>(call->getCalledOperand())->getAsmString() == "# shred_public";
}

bool is_marked_field(const CallBase &call)
{
    StringRef mark;
    return call.getIntrinsicID() == Intrinsic::ptr_annotation && getConstantStringInfo(call.getArgOperand(1), mark) &&
           mark == "spool";
}

bool may_hold_pointer(const Type *type)
{
    return !type->isIntOrIntVectorTy() && !type->isFPOrFPVectorTy() && !type->isVoidTy();
}

// The callee's name, without an intrinsic's type suffixes and without the affixes that _FORTIFY_SOURCE adds.
StringRef plain_name(const CallBase &call)
{
    if (call.getIntrinsicID())
        return Intrinsic::getBaseName(call.getIntrinsicID());
    StringRef name = callee_name(call).ltrim('\1');
    return name.starts_with("__") && name.consume_back("_chk") ? name.drop_front(2) : name;
}

std::string explain(Fault fault, const Instruction &place)
{
    StringRef callee = isa<CallBase>(place) ? plain_name(cast<CallBase>(place)) : "";
    switch (fault) {
    case Fault::Stored:
        return "pool data flows to memory outside the pool, and is not declared with shred_public";
    case Fault::AddressStored:
        return "a pointer into a pool goes where it cannot be followed; keep it in a local, a static variable or a "
               "SPOOL_FIELD";
    case Fault::NotPoolPointer:
        return "a SPOOL_FIELD is given a pointer that may not be from spool_alloc";
    default:
        return "pool data is passed to " + (callee.empty() ? "code" : "`" + callee.str() + "`") +
               ", which this file does not show, and is not declared with shred_public";
    }
}

class Analysis {
  public:
    explicit Analysis(Module &module) : module(module), memory(module.getContext()), unknown{false, {memory.outside}} {}

    void run()
    {
        for (Function &function : module)
            if (!function.isDeclaration() && (!function.hasLocalLinkage() || function.hasAddressTaken()))
                visits.insert({&function, nullptr});
        do {
            memory.has_changed = false;
            for (GlobalVariable &variable : module.globals())
                if (variable.hasInitializer() && !variable.getName().starts_with("llvm."))
                    memory.store(of(&variable), of(variable.getInitializer()));
            for (size_t i = 0; i < visits.size(); i++)
                look_at(visits[i]);
        } while (memory.has_changed);

        for (auto &[place, message] : faults)
            report(*place, message, !module.getNamedGlobal("shreds_warn_only"));
    }

  private:
    Module &module;
    Memory memory;
    const Fact unknown;
    SetVector<Visit> visits;
    CallBase *caller = nullptr;
    // Facts are kept for each value and call site. A function's own entry describes its result.
    std::map<std::pair<const Value *, const CallBase *>, Fact> facts;
    MapVector<const Instruction *, std::string> faults;

    Fact of(const Value *value)
    {
        if (auto *variable = dyn_cast<GlobalVariable>(value))
            return variable->hasLocalLinkage() ? Fact{false, {variable}} : unknown;
        if (isa<GlobalValue>(value))
            return unknown;
        if (auto *expression = dyn_cast<ConstantExpr>(value); expression && expression->isCast())
            return unknown;
        if (auto *argument = dyn_cast<Argument>(value); argument && argument->hasByValAttr())
            return {false, {argument}};
        return isa<Constant>(value) ? of_operands(*cast<Constant>(value)) : facts[{value, caller}];
    }

    Fact of_operands(const User &user)
    {
        Fact all;
        auto *call = dyn_cast<CallBase>(&user);
        for (const Value *operand : call ? call->args() : user.operands())
            all.add(of(operand));
        return all;
    }

    void learn(const Value *value, const CallBase *context, const Fact &fact)
    {
        memory.has_changed |= facts[{value, context}].add(fact);
    }

    void check(const Instruction &place, Fault fault)
    {
        if (fault == Fault::None)
            return;
        // A line inside a _FORTIFY_SOURCE wrapper would not help the user, so the caller is reported.
        if (caller && place.getFunction()->getName().contains(".inline")) {
            faults.insert({caller, explain(fault, place)});
            return;
        }
        bool is_in_callee = caller && caller->getDebugLoc() && !place.getFunction()->getName().contains(".shred");
        std::string from = is_in_callee ? " (called from line " + std::to_string(caller->getDebugLoc().getLine()) + ")" : "";
        faults.insert({&place, explain(fault, place) + from});
    }

    void look_at(Visit visit)
    {
        caller = visit.second;
        if (!caller)
            for (Argument &argument : visit.first->args())
                pass(argument, nullptr, argument.getType()->isPointerTy() ? unknown : Fact());
        for (Instruction &instruction : instructions(*visit.first)) {
            Fact result = step(instruction);
            if (!may_hold_pointer(instruction.getType()))
                result.targets.clear();
            learn(&instruction, caller, result);
        }
    }

    void pass(Argument &argument, CallBase *call, const Fact &value)
    {
        if (!argument.hasByValAttr())
            return learn(&argument, call, value);
        Fault fault = memory.store(of(&argument), memory.load(value));
        if (call)
            check(*call, fault);
    }

    Fact step(Instruction &instruction)
    {
        auto operand = [&](unsigned index) { return of(instruction.getOperand(index)); };
        switch (instruction.getOpcode()) {
        case Instruction::Alloca:
            return {false, {&instruction}};
        case Instruction::Load: {
            Fact value = memory.load(operand(0));
            // A pointer does not become secret because it is stored beside a secret.
            value.is_secret = instruction.getType()->isPointerTy() ? operand(0).is_secret : value.is_secret;
            return value;
        }
        case Instruction::Store:
            check(instruction, memory.store(operand(1), operand(0)));
            return {};
        case Instruction::AtomicRMW:
        case Instruction::AtomicCmpXchg:
            check(instruction, memory.store(operand(0), operand(instruction.getNumOperands() - 1)));
            return memory.load(operand(0));
        case Instruction::PtrToInt:
            if (any_of(instruction.users(), [](User *it) { return !isa<ICmpInst, SubOperator>(it); }))
                check(instruction, memory.give_away({false, operand(0).targets}));
            return operand(0);
        case Instruction::IntToPtr:
            return {operand(0).is_secret, unknown.targets};
        case Instruction::Ret:
            learn(instruction.getFunction(), caller, of_operands(instruction));
            if (!caller)
                check(instruction, memory.give_away(of_operands(instruction)));
            return {};
        default:
            return isa<CallBase>(instruction) ? call(cast<CallBase>(instruction)) : of_operands(instruction);
        }
    }

    Fact call(CallBase &call)
    {
        Function *callee = call.getCalledFunction();
        if (!callee || callee->isDeclaration() || callee->isInterposable())
            return call_unseen(call);
        memory.has_changed |= visits.insert({callee, &call});
        for (unsigned i = 0; i < call.arg_size(); i++) {
            if (i < callee->arg_size())
                pass(*callee->getArg(i), &call, of(call.getArgOperand(i)));
            else
                check(call, memory.lend(of(call.getArgOperand(i))));
        }
        return facts[{callee, &call}];
    }

    Fact call_unseen(CallBase &call)
    {
        auto argument = [&](unsigned index) { return of(call.getArgOperand(index)); };
        auto is = [&](unsigned least_arguments, std::initializer_list<StringRef> names) {
            return call.arg_size() >= least_arguments && is_contained(names, plain_name(call));
        };
        if (is_declaration_of_public(&call))
            return unknown;
        if (is_marked_field(call))
            return {false, {memory.marked_field}};
        if (is(1, {"spool_alloc"}))
            return {false, {memory.pool}};
        if (is(0, {"spool_free", "explicit_bzero", "bzero", "llvm.lifetime.start", "llvm.lifetime.end",
                   "llvm.stackrestore", "llvm.prefetch", "llvm.assume", "llvm.va_end"}))
            return {};
        if (is(1, {"llvm.ptr.annotation"}))
            return argument(0);
        if (is(1, {"llvm.va_start"})) {
            memory.store(argument(0), unknown);
            return {};
        }
        if (is(2, {"memcpy", "memmove", "mempcpy", "strcpy", "stpcpy", "strncpy", "strcat", "strncat",
                   "llvm.memcpy", "llvm.memmove", "llvm.va_copy"})) {
            check(call, memory.store(argument(0), memory.load(argument(1))));
            return argument(0);
        }
        if (is(2, {"memset", "llvm.memset"})) {
            check(call, memory.store(argument(0), argument(1)));
            return argument(0);
        }
        if (is(2, {"read", "pread", "pread64", "recv", "getrandom", "getentropy"})) {
            memory.fill_with_secret(argument(plain_name(call).starts_with("get") ? 0 : 1));
            return {};
        }
        if (call.onlyReadsMemory())
            return call_pure(call);
        for (Value *value : call.args())
            check(call, memory.lend(of(value)));
        return unknown;
    }

    // Models calls such as strlen and memchr. A returned pointer is assumed to point into the first argument.
    Fact call_pure(CallBase &call)
    {
        Fact all = of_operands(call), first = call.arg_empty() ? Fact() : of(call.getArgOperand(0));
        bool is_secret = call.doesNotAccessMemory() ? all.is_secret : memory.load(all).is_secret;
        return {is_secret, first.targets.empty() ? unknown.targets : first.targets};
    }
};

} // namespace

void check_flows(Module &module)
{
    Analysis(module).run();
}
