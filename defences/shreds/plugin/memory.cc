// SPDX-License-Identifier: MIT-0
#include "memory.h"

#include "llvm/IR/Constants.h"

bool Fact::add(const Fact &other)
{
    size_t size = targets.size() + is_secret;
    is_secret |= other.is_secret;
    targets.insert(other.targets.begin(), other.targets.end());
    return targets.size() + is_secret != size;
}

static Place special_place(LLVMContext &context, int number)
{
    return ConstantInt::get(Type::getInt8Ty(context), number);
}

Memory::Memory(LLVMContext &context)
    : pool(special_place(context, 0)), marked_field(special_place(context, 1)), outside(special_place(context, 2))
{
    contents[pool].is_secret = true;
    contents[marked_field].targets = {pool};
    contents[outside].targets = {outside};
    given_away = {outside, marked_field};
}

bool Memory::is_private(Place place) const
{
    auto *local = dyn_cast<AllocaInst>(place);
    auto *copied_argument = dyn_cast<Argument>(place);
    return place == pool || (local && runs_in_shred(*local->getFunction())) ||
           (copied_argument && runs_in_shred(*copied_argument->getParent()));
}

Fact Memory::load(const Fact &pointer)
{
    Fact value{pointer.is_secret, {}};
    for (Place place : pointer.targets)
        value.add(contents[place]);
    return value;
}

Fault Memory::store(const Fact &pointer, const Fact &value)
{
    Fact stored{pointer.is_secret || value.is_secret, value.targets};
    Fault fault = Fault::None;
    for (Place place : pointer.targets) {
        if (is_private(place))
            has_changed |= contents[place].add(stored);
        else if (stored.is_secret)
            return Fault::Stored;
        else if (place == marked_field && stored.targets.size() > stored.targets.count(pool))
            return Fault::NotPoolPointer;
        else if (place != marked_field && given_away.count(place))
            fault = std::max(fault, give_away(stored));
        else
            has_changed |= contents[place].add(stored);
    }
    return fault;
}

void Memory::fill_with_secret(const Fact &pointer)
{
    for (Place place : pointer.targets)
        if (is_private(place))
            has_changed |= contents[place].add({true, {}});
}

std::set<Place> Memory::reachable(const Fact &value)
{
    std::set<Place> found;
    for (std::vector<Place> pending(value.targets.begin(), value.targets.end()); !pending.empty();) {
        Place place = pending.back();
        pending.pop_back();
        if (place != marked_field && found.insert(place).second)
            append_range(pending, contents[place].targets);
    }
    return found;
}

Fault Memory::give_away(const Fact &value)
{
    if (any_of(reachable(value), [&](Place place) { return is_private(place); }))
        return Fault::AddressStored;
    return lend(value);
}

Fault Memory::lend(const Fact &value)
{
    std::set<Place> places = reachable(value);
    if (value.is_secret || any_of(places, [&](Place place) { return contents[place].is_secret; }))
        return Fault::Passed;
    for (Place place : places) {
        has_changed |= contents[place].add({false, {outside}});
        has_changed |= !is_private(place) && given_away.insert(place).second;
    }
    return Fault::None;
}
