#include "common/detour.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "common/instructions.h"

namespace hazard {
namespace {

constexpr Word kPage = 4096;
constexpr Word kJumpSize = 5;
constexpr Word kReach = Word{1} << 30; // Half a jump's, so that the module's data is in reach too.

struct Stub {
    AnyFunction hook;
    Word resume_at;        // The first instruction that stays in the function.
    std::uint8_t entry[8]; // Jumps to the hook, which is too far for the function itself.
    std::uint8_t moved[40];
};

// Assembles bytes that are to run at `address`.
class Assembler {
  public:
    explicit Assembler(const void* address) : address_(to_word(address)) {}

    void add(std::initializer_list<int> bytes) {
        code_.insert(code_.end(), bytes.begin(), bytes.end());
    }
    void add(const std::uint8_t* start, const std::uint8_t* end) {
        code_.insert(code_.end(), start, end);
    }

    // `rest` bytes of the instruction follow the distance.
    void add_distance(Word target, Word rest = 0) {
        const auto distance =
            static_cast<std::int64_t>(target - (address_ + code_.size() + 4 + rest));
        is_in_reach_ &= distance == static_cast<std::int32_t>(distance);
        const auto* bytes = reinterpret_cast<const std::uint8_t*>(&distance);
        add(bytes, bytes + 4);
    }

    void add_jump(Word target) {
        add({0xe9});
        add_distance(target);
    }

    bool write(std::size_t room) const {
        if (!is_in_reach_ || code_.size() > room) {
            return false;
        }
        std::memcpy(reinterpret_cast<void*>(address_), code_.data(), code_.size());
        return true;
    }

  private:
    Word address_;
    std::vector<std::uint8_t> code_;
    bool is_in_reach_ = true;
};

bool is_near(Word one, Word other) {
    return one - other + kReach < 2 * kReach;
}

// It looks below the code, because a program's heap grows above it. Null if there is no room.
Stub* new_stub(Word near) {
    static Word next = 0;
    if (next % kPage != 0 && is_near(next, near)) {
        return reinterpret_cast<Stub*>(std::exchange(next, next + sizeof(Stub)));
    }
    for (Word step = kReach >> 10, below = step; below < std::min(near, kReach); below += step) {
        void* page = mmap(reinterpret_cast<void*>((near - below) / kPage * kPage), kPage, PROT_READ,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (page != MAP_FAILED && is_near(to_word(page), near)) {
            next = to_word(page) + sizeof(Stub);
            return static_cast<Stub*>(page);
        }
        munmap(page, kPage);
    }
    return nullptr;
}

// The code stays executable meanwhile, since another thread may be running its neighbours.
template <class Edit> bool edit_code(Word start, Word size, Edit edit) {
    void* pages = reinterpret_cast<void*>(start / kPage * kPage);
    const Word length = start % kPage + size;
    if (mprotect(pages, length, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
        return false;
    }
    const bool is_done = edit();
    mprotect(pages, length, PROT_READ | PROT_EXEC);
    return is_done;
}

// The instructions that a jump would overwrite. Empty if they cannot be moved. A short function is
// followed by padding, unless it was compiled for size.
std::vector<MachineInstruction> first_instructions(AddressRange function) {
    std::vector<MachineInstruction> moved;
    Word next = function.start;
    for (; next < function.start + kJumpSize; next = to_word(moved.back().end)) {
        const auto& one = moved.emplace_back(reinterpret_cast<const std::uint8_t*>(next));
        // A call has to return into the function itself, or its stack could not be unwound.
        const bool returns_early = one.is_call() && to_word(one.end) < function.start + kJumpSize;
        const bool calls_through_stack =
            one.is_call() && !one.is_branch && (one.opcode[1] & 7) == 4;
        if (returns_early || calls_through_stack || !(function.holds(next) || one.is_padding())) {
            return {};
        }
    }
    const auto is_overwritten = [&](Word target) {
        return target > function.start && target < next;
    };
    return may_branch_to(function.start, function.end, is_overwritten) ? decltype(moved){} : moved;
}

void add_moved(Assembler& code, const MachineInstruction& one, const Stub& stub) {
    const std::uint8_t* rest = one.start;
    if (one.is_call()) { // It becomes a push and a jump.
        code.add({0xff, 0x35});
        code.add_distance(to_word(&stub.resume_at));
    }
    if (one.is_branch && (*one.opcode & 0xf0) == 0xe0) {
        return code.add_jump(one.target());
    }
    if (one.is_branch) { // A conditional one, in its long form.
        code.add({0x0f, 0x80 | (one.distance[-1] & 0x0f)});
        return code.add_distance(one.target());
    }
    if (one.is_call()) {
        code.add(one.start, one.opcode + 1);
        code.add({one.opcode[1] + 0x10});
        rest = one.opcode + 2;
    }
    if (one.distance != nullptr) {
        code.add(rest, one.distance);
        rest = one.distance + 4;
        code.add_distance(one.target(), static_cast<Word>(one.end - rest));
    }
    code.add(rest, one.end);
}

bool fill_stub(Stub& stub, const std::vector<MachineInstruction>& moved, AnyFunction hook) {
    stub.hook = hook;
    stub.resume_at = to_word(moved.back().end);
    Assembler entry(stub.entry), code(stub.moved);
    entry.add({0xff, 0x25});
    entry.add_distance(to_word(&stub.hook));
    for (const MachineInstruction& one : moved) {
        add_moved(code, one, stub);
    }
    code.add_jump(stub.resume_at);
    return entry.write(sizeof(stub.entry)) && code.write(sizeof(stub.moved));
}

} // namespace

bool install_detour(AddressRange function, const Detour& detour) {
    static_assert(kPage % sizeof(Stub) == 0);
    const std::vector<MachineInstruction> moved = first_instructions(function);
    Stub* stub = moved.empty() ? nullptr : new_stub(function.start);
    if (stub == nullptr || !edit_code(to_word(stub), sizeof(Stub),
                                      [&] { return fill_stub(*stub, moved, detour.hook); })) {
        return false;
    }
    *detour.original = reinterpret_cast<AnyFunction>(to_word(stub->moved));
    Assembler jump(moved.front().start);
    jump.add_jump(to_word(stub->entry));
    return edit_code(function.start, kJumpSize, [&] { return jump.write(kJumpSize); });
}

} // namespace hazard
