// A hash table in one array, for the look-ups that every call makes. Nothing is erased singly.
//
// Between two tokens the host pushes the recorder out of the cache, and std::unordered_map then
// takes three misses to this one's one.
#pragma once

#include <utility>
#include <vector>

#include "recorder/support/hash.h"

namespace hazard {

// A value-initialised Value marks a free slot, and cannot be stored.
template <class Key, class Value, class Hash> class FlatMap {
  public:
    explicit FlatMap(std::size_t expected = 0) { clear(expected); }

    std::size_t size() const { return count_; }
    Value find(const Key& key) const { return slots_[slot_of(key)].second; }

    // Returns the key's value, which is `value` if the key is new.
    Value insert(const Key& key, Value value) {
        std::pair<Key, Value>& slot = slots_[slot_of(key)];
        if (slot.second != Value{}) {
            return slot.second;
        }
        slot = {key, value};
        if (++count_ > slots_.size() / 2) {
            grow();
        }
        return value;
    }

    void clear(std::size_t expected = 0) {
        std::size_t size = 32;
        while (size < 2 * expected) {
            size *= 2;
        }
        slots_.assign(size, {});
        count_ = 0;
    }

  private:
    std::size_t slot_of(const Key& key) const {
        const std::size_t mask = slots_.size() - 1;
        std::size_t slot = Hash()(key) & mask;
        while (slots_[slot].second != Value{} && !(slots_[slot].first == key)) {
            slot = (slot + 1) & mask;
        }
        return slot;
    }

    [[gnu::noinline]] void grow() {
        std::vector<std::pair<Key, Value>> entries(2 * slots_.size());
        entries.swap(slots_);
        for (const std::pair<Key, Value>& entry : entries) {
            if (entry.second != Value{}) {
                slots_[slot_of(entry.first)] = entry;
            }
        }
    }

    std::vector<std::pair<Key, Value>> slots_;
    std::size_t count_ = 0;
};

} // namespace hazard
