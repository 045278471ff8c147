// What the recorder remembers of queued work until the host has waited for it.
#pragma once

#include <vector>

#include "recorder/core/clock.h"

namespace hazard {

// Each item has a Submission named `work`.
template <class Item> struct PendingList : std::vector<Item> {
    // Returns whether any went.
    template <class Predicate> bool erase_if(Predicate is_over) {
        const std::size_t before = this->size();
        this->erase(std::remove_if(this->begin(), this->end(), is_over), this->end());
        return this->size() != before;
    }

    bool retire(const Clock& waited_for) {
        return !this->empty() &&
               erase_if([&](const Item& item) { return waited_for.covers(item.work); });
    }

    bool involves(QueueId queue) const {
        return std::any_of(this->begin(), this->end(),
                           [&](const Item& item) { return item.work.queue == queue; });
    }
};

} // namespace hazard
