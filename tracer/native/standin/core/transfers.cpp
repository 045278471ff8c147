#include "standin/core/transfers.h"

#include <cstring>

#include "standin/core/capture.h"

namespace hazard::standin {
namespace {

using Owner = std::shared_ptr<Allocation>;

bool is_empty(const Extent& extent) {
    return extent.width == 0 || extent.height == 0 || extent.depth == 0;
}

bool on_device(const Owner& owner) {
    return owner != nullptr && !owner->is_host();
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

Work direct(const Copy& what, const Owners& owners) {
    return {WorkKind::Copy, [what, owners] { perform(what); }};
}

// A pageable source is the program's again when the call returns.
Work staged(const Copy& what, const Owners& owners) {
    const auto [width, height, depth] = what.extent;
    const auto stage = std::make_shared<std::vector<std::byte>>(width * height * depth);
    const Rows packed(stage->data(), width, width * height);
    perform(Copy{packed, what.from, what.extent, what.direction});
    const Copy rest{what.to, packed, what.extent, what.direction};
    return {WorkKind::Copy, [rest, stage, owners] { perform(rest); }};
}

Stream& default_stream(Runtime& runtime) {
    Stream& stream = runtime.stream(nullptr);
    refuse_if_capturing(stream.captured, Status::StreamCaptureUnsupported);
    return stream;
}

// Whether a call without "Async" may return while its transfer of this memory is pending.
bool may_stay_pending(const Owner& owner) {
    constexpr unsigned kSyncMemops = 0x80;
    return on_device(owner) && !owner->synchronous && (current_context().flags & kSyncMemops) == 0;
}

} // namespace

void copy(Runtime& runtime, const Copy& what) {
    if (is_empty(what.extent)) {
        return;
    }
    Stream& stream = default_stream(runtime);
    const Owners owners = owners_of(runtime.memory, what);
    runtime.streams.submit(stream, direct(what, owners));
    if (!may_stay_pending(owners.to) || !may_stay_pending(owners.from) ||
        (runtime.hip && owners.to->device != owners.from->device)) {
        runtime.streams.synchronize(stream);
    }
}

void copy_in_isolation(Runtime& runtime, const Copy& what) {
    runtime.streams.finish_everything();
    copy(runtime, what);
    runtime.streams.finish_everything();
}

void copy_batch(Runtime& runtime, void** to, void** from, const std::size_t* sizes,
                std::size_t count, Handle stream) {
    require(to != nullptr && from != nullptr && sizes != nullptr);
    for (std::size_t index = 0; index < count; ++index) {
        copy_async(runtime, {to[index], from[index], {sizes[index]}, Direction::Inferred}, stream);
    }
}

void copy_async(Runtime& runtime, const Copy& what, Handle handle) {
    Stream& stream = runtime.stream(handle);
    if (is_empty(what.extent)) {
        return;
    }
    const Owners owners = owners_of(runtime.memory, what);
    if (stream.captured.active()) {
        runtime.streams.submit(stream, direct(what, owners));
    } else if (owners.to == nullptr || (!on_device(owners.to) && !on_device(owners.from))) {
        runtime.streams.submit(stream, direct(what, owners));
        runtime.streams.synchronize(stream);
    } else {
        runtime.streams.submit(stream, owners.from ? direct(what, owners) : staged(what, owners));
    }
}

void fill(Runtime& runtime, const Fill& what) {
    Stream& stream = default_stream(runtime);
    fill_async(runtime, what, &stream);
    const Owner owner = runtime.memory.find(what.to.base);
    if (!may_stay_pending(owner) || (runtime.hip && owner->base != what.to.base)) {
        runtime.streams.synchronize(stream);
    }
}

void fill_async(Runtime& runtime, const Fill& what, Handle handle) {
    Stream& stream = runtime.stream(handle);
    if (!is_empty(what.extent)) {
        const Owner owner = owner_of(runtime.memory, what.to, what.extent, true);
        runtime.streams.submit(stream, {WorkKind::Memset, [what, owner] { perform(what); }});
    }
}

} // namespace hazard::standin
