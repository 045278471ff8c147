#include "sim/runtime/core/transfers.h"

#include <cstring>

#include "sim/runtime/core/capture.h"
#include "sim/runtime/core/copy_engine.h"

namespace hazard::standin {
namespace {

using Owner = std::shared_ptr<Allocation>;

bool is_empty(const Extent& extent) {
    return extent.width == 0 || extent.height == 0 || extent.depth == 0;
}

bool on_device(const Owner& owner) {
    return owner != nullptr && !owner->is_host();
}

bool is_managed(const Owner& owner) {
    return owner != nullptr && owner->kind == MemoryKind::Managed;
}

// Whether work needs the copy engine to reach this memory from the calling thread.
bool may_be_protected(const Owner& owner) {
    return on_helper_thread() && (!on_device(owner) || is_managed(owner));
}

std::byte* row(const Rows& rows, std::size_t y, std::size_t z) {
    return rows.base + y * rows.pitch + z * rows.slice;
}

template <class Visit> void for_each_row(const Extent& extent, Visit visit) {
    for (std::size_t z = 0; z < extent.depth; ++z) {
        for (std::size_t y = 0; y < extent.height; ++y) {
            visit(y, z);
        }
    }
}

void perform(const Copy& what) {
    for_each_row(what.extent, [&](std::size_t y, std::size_t z) {
        std::memmove(row(what.to, y, z), row(what.from, y, z), what.extent.width);
    });
}

void perform(const Fill& what) {
    for_each_row(what.extent, [&](std::size_t y, std::size_t z) {
        std::byte* start = row(what.to, y, z);
        if (what.unit == 1) {
            std::memset(start, what.value, what.extent.width);
            return;
        }
        for (std::size_t x = 0; x < what.extent.width; x += what.unit) {
            std::memcpy(start + x, &what.value, what.unit);
        }
    });
}

void perform_by_engine(const Copy& what) {
    const CopyEngine engine;
    for_each_row(what.extent, [&](std::size_t y, std::size_t z) {
        engine.move(row(what.to, y, z), row(what.from, y, z), what.extent.width);
    });
}

// Copies one filled row to all the others.
void perform_by_engine(const Fill& what) {
    std::vector<std::byte> pattern(what.extent.width);
    perform(Fill{pattern.data(), what.value, {pattern.size()}, what.unit});
    perform_by_engine(Copy{what.to, pattern.data(), what.extent, Direction::Inferred});
}

template <class Transfer> void perform(const Transfer& what, bool by_engine) {
    if (by_engine) {
        perform_by_engine(what);
    } else {
        perform(what);
    }
}

// Checks one side of a transfer, and gives its allocation: null for pageable memory.
Owner owner_of(const Memory& memory, const Rows& rows, const Extent& extent, bool must_be_known) {
    require(rows.base != nullptr);
    require(extent.height == 1 || extent.width <= rows.pitch, Status::InvalidPitchValue);
    const Owner owner = memory.find(rows.base);
    if (owner != nullptr || must_be_known) {
        const std::byte* last = row(rows, extent.height - 1, extent.depth - 1);
        require(memory.holds(rows.base, static_cast<std::size_t>(last - rows.base) + extent.width));
    }
    return owner;
}

struct Owners {
    Owner to;
    Owner from;
};

Owners owners_of(const Memory& memory, const Copy& what) {
    const Direction direction = what.direction;
    const bool both = direction == Direction::DeviceToDevice ||
                      direction == Direction::DeviceToDeviceWithoutKernel;
    require(both || (Direction::HostToHost <= direction && direction <= Direction::Inferred),
            Status::InvalidMemcpyDirection);
    return {owner_of(memory, what.to, what.extent, both || direction == Direction::HostToDevice),
            owner_of(memory, what.from, what.extent, both || direction == Direction::DeviceToHost)};
}

// Nothing keeps pageable memory alive for a copy that outlives its call.
Work direct(const Copy& what, const Owners& owners, bool outlives_call = false) {
    const bool may_be_gone = outlives_call && (owners.to == nullptr || owners.from == nullptr);
    return {WorkKind::Copy, [what, owners, may_be_gone] {
                perform(what, may_be_gone || may_be_protected(owners.to) ||
                                  may_be_protected(owners.from));
            }};
}

// The source is the program's again when the call returns.
Work staged(const Copy& what, const Owners& owners) {
    const auto [width, height, depth] = what.extent;
    const auto stage = std::make_shared<std::vector<std::byte>>(width * height * depth);
    const Rows packed(stage->data(), width, width * height);
    perform(Copy{packed, what.from, what.extent, what.direction});
    const Copy rest{what.to, packed, what.extent, what.direction};
    return {WorkKind::Copy, [rest, stage, owners] { perform(rest, may_be_protected(owners.to)); }};
}

bool reads_during_call(const Copy& what, const Owners& owners) {
    return what.source_access == SourceAccess::DuringCall ||
           (what.source_access == SourceAccess::ByMemoryKind && owners.from == nullptr);
}

Stream& default_stream(Runtime& runtime) {
    Stream& stream = runtime.stream(nullptr);
    refuse_if_capturing(stream.captured, Status::StreamCaptureUnsupported);
    return stream;
}

// Whether a call without "Async" may return while its transfer of this memory is pending.
bool may_stay_pending(const Runtime& runtime, const Owner& owner) {
    constexpr unsigned kSyncMemops = 0x80;
    return on_device(owner) && !owner->synchronous && !(runtime.hip && is_managed(owner)) &&
           (current_context().flags & kSyncMemops) == 0;
}

} // namespace

void copy(Runtime& runtime, const Copy& what) {
    if (is_empty(what.extent)) {
        return;
    }
    Stream& stream = default_stream(runtime);
    const Owners owners = owners_of(runtime.memory, what);
    runtime.streams.submit(stream, direct(what, owners));
    if (!may_stay_pending(runtime, owners.to) || !may_stay_pending(runtime, owners.from) ||
        (runtime.hip && owners.to->device != owners.from->device)) {
        runtime.streams.synchronize(stream);
    }
}

void copy_in_isolation(Runtime& runtime, const Copy& what) {
    runtime.streams.finish_everything();
    copy(runtime, what);
    runtime.streams.finish_everything();
}

void check_copy(const Runtime& runtime, const Copy& what) {
    if (!is_empty(what.extent)) {
        owners_of(runtime.memory, what);
    }
}

void copy_async(Runtime& runtime, const Copy& what, Handle handle) {
    Stream& stream = runtime.stream(handle);
    if (is_empty(what.extent)) {
        return;
    }
    const Owners owners = owners_of(runtime.memory, what);
    if (stream.captured.active()) {
        runtime.streams.submit(stream, direct(what, owners, true));
    } else if (owners.to == nullptr || (!on_device(owners.to) && !on_device(owners.from))) {
        runtime.streams.submit(stream, direct(what, owners));
        runtime.streams.synchronize(stream);
    } else if (reads_during_call(what, owners)) {
        runtime.streams.submit(stream, staged(what, owners));
    } else {
        runtime.streams.submit(stream, direct(what, owners, true));
    }
}

void fill(Runtime& runtime, const Fill& what) {
    Stream& stream = default_stream(runtime);
    fill_async(runtime, what, &stream);
    const Owner owner = runtime.memory.find(what.to.base);
    if (!may_stay_pending(runtime, owner) || (runtime.hip && owner->base != what.to.base)) {
        runtime.streams.synchronize(stream);
    }
}

void fill_async(Runtime& runtime, const Fill& what, Handle handle) {
    Stream& stream = runtime.stream(handle);
    if (!is_empty(what.extent)) {
        const Owner owner = owner_of(runtime.memory, what.to, what.extent, true);
        const auto run = [what, owner] { perform(what, may_be_protected(owner)); };
        runtime.streams.submit(stream, {WorkKind::Memset, run});
    }
}

} // namespace hazard::standin
