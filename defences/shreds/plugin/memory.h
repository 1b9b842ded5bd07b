// SPDX-License-Identifier: MIT-0
// What is known of each value and each piece of memory. It only ever grows, so the analysis ends.
#pragma once

#include <map>
#include <set>

#include "plugin.h"

// A local, a static variable, or one of the three below. Its fields and elements are not told apart.
using Place = const Value *;

struct Fact {
    bool is_secret = false;
    std::set<Place> targets;

    // Whether that was news.
    bool add(const Fact &other);
};

enum class Fault { None, Stored, AddressStored, NotPoolPointer, Passed };

class Memory {
  public:
    explicit Memory(LLVMContext &context);

    // All of spool_alloc's blocks; every SPOOL_FIELD; and all that other files can reach.
    const Place pool, marked_field, outside;
    bool has_changed = false;

    bool is_private(Place place) const;
    Fact load(const Fact &pointer);
    Fault store(const Fact &pointer, const Fact &value);
    // For what is read from a file: on a private stack it is as secret as in a block.
    void fill_with_secret(const Fact &pointer);
    // Code that cannot be seen may keep the value, or is only lent it for a call.
    Fault give_away(const Fact &value);
    Fault lend(const Fact &value);

  private:
    std::map<Place, Fact> contents;
    std::set<Place> given_away;

    std::set<Place> reachable(const Fact &value);
};
