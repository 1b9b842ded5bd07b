// SPDX-License-Identifier: MIT-0
// The facts known about each value and each piece of memory. Facts only accumulate, so the analysis terminates.
#pragma once

#include <map>
#include <set>

#include "plugin.h"

// A local, a static variable, or one of the three special places below. Fields and elements are not told apart.
using Place = const Value *;

struct Fact {
    bool is_secret = false;
    std::set<Place> targets;

    // Returns whether this added anything new.
    bool add(const Fact &other);
};

enum class Fault { None, Stored, AddressStored, NotPoolPointer, Passed };

class Memory {
  public:
    explicit Memory(LLVMContext &context);

    // These stand for all of spool_alloc's blocks, every SPOOL_FIELD, and all memory that other files can reach.
    const Place pool, marked_field, outside;
    bool has_changed = false;

    bool is_private(Place place) const;
    Fact load(const Fact &pointer);
    Fault store(const Fact &pointer, const Fact &value);
    // Data that is read from a file is as secret on a private stack as it is in a block of the pool.
    void fill_with_secret(const Fact &pointer);
    // Both pass a value to unseen code. It may keep a value that is given away, but not one that is lent.
    Fault give_away(const Fact &value);
    Fault lend(const Fact &value);

  private:
    std::map<Place, Fact> contents;
    std::set<Place> given_away;

    std::set<Place> reachable(const Fact &value);
};
