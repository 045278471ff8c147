// A vector of plain values that needs no allocation until it outgrows its own room.
//
// Nearly every recorded call has a list or two of this size, and malloc would double its cost.
#pragma once

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>

namespace hazard {

template <class Item, std::size_t Room> class SmallVector {
    static_assert(std::is_trivially_copyable_v<Item>);

  public:
    SmallVector() {} // Not defaulted, so that empty braces do not zero the room.
    SmallVector(std::initializer_list<Item> items) { assign(items.begin(), items.size()); }
    SmallVector(const SmallVector& other) { assign(other.items_, other.size_); }
    SmallVector(SmallVector&& other) noexcept { *this = std::move(other); }

    SmallVector& operator=(const SmallVector& other) {
        if (this != &other) {
            assign(other.items_, other.size_);
        }
        return *this;
    }

    SmallVector& operator=(SmallVector&& other) noexcept {
        if (other.allocation_ == nullptr) {
            assign(other.items_, other.size_);
        } else {
            allocation_ = std::move(other.allocation_);
            items_ = std::exchange(other.items_, other.own_room());
            capacity_ = std::exchange(other.capacity_, Room);
            size_ = other.size_;
        }
        other.size_ = 0;
        return *this;
    }

    Item* begin() { return items_; }
    Item* end() { return items_ + size_; }
    const Item* begin() const { return items_; }
    const Item* end() const { return items_ + size_; }
    Item& operator[](std::size_t index) { return items_[index]; }
    const Item& operator[](std::size_t index) const { return items_[index]; }
    Item& back() { return items_[size_ - 1]; }
    std::size_t size() const { return size_; }
    bool empty() const { return size_ == 0; }
    void clear() { size_ = 0; }

    void reserve(std::size_t capacity) {
        if (capacity > capacity_) {
            grow(capacity);
        }
    }

    Item& push_back(Item item) {
        if (size_ == capacity_) {
            grow(2 * capacity_);
        }
        return *new (items_ + size_++) Item(item);
    }

    void erase(Item* first, Item* last) {
        size_ = static_cast<std::size_t>(std::copy(last, end(), first) - items_);
    }

  private:
    Item* own_room() { return reinterpret_cast<Item*>(room_); }

    void assign(const Item* items, std::size_t size) {
        size_ = 0;
        reserve(size);
        for (; size_ < size; ++size_) {
            new (items_ + size_) Item(items[size_]);
        }
    }

    [[gnu::noinline]] void grow(std::size_t capacity) {
        std::unique_ptr<char[]> larger(new char[capacity * sizeof(Item)]);
        items_ = static_cast<Item*>(std::memcpy(larger.get(), items_, size_ * sizeof(Item)));
        allocation_ = std::move(larger);
        capacity_ = capacity;
    }

    std::unique_ptr<char[]> allocation_;
    Item* items_ = own_room();
    std::size_t size_ = 0;
    std::size_t capacity_ = Room;
    alignas(Item) char room_[Room * sizeof(Item)];
};

} // namespace hazard
