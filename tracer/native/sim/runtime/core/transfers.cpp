#include "sim/runtime/core/transfers.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace hazard::standin {
namespace {

// Null for pageable memory.
using Owner = std::shared_ptr<Allocation>;

struct Owners {
    Owner to;
    Owner from;
};

bool is_empty(const Extent& extent) {
    return extent.width == 0 || extent.rows == 0 || extent.slices == 0;
}

bool on_device(const Owner& owner) {
    return owner != nullptr && !owner->is_host();
}

bool is_managed(const Owner& owner) {
    return owner != nullptr && owner->kind == MemoryKind::Managed;
}

// Whether --watch-reads may have protected this memory against the calling thread.
bool may_be_protected(const Owner& owner) {
    return on_helper_thread() && (!on_device(owner) || is_managed(owner));
}

template <class Move> void for_each_row(const Copy& copy, Move move) {
    for (std::size_t z = 0; z < copy.extent.slices; ++z) {
        for (std::size_t y = 0; y < copy.extent.rows; ++y) {
            move(copy.to.row(y, z), copy.from.row(y, z), copy.extent.width);
        }
    }
}

void move_through(int memory_file, std::byte* to, const std::byte* from, std::size_t size) {
    std::array<std::byte, 16 << 10> chunk;
    for (std::size_t done = 0; done < size; done += chunk.size()) {
        const ssize_t got = pread(memory_file, chunk.data(), std::min(chunk.size(), size - done),
                                  reinterpret_cast<off_t>(from + done));
        if (got <= 0 || pwrite(memory_file, chunk.data(), static_cast<std::size_t>(got),
                               reinterpret_cast<off_t>(to + done)) != got) {
            return;
        }
    }
}

// Work that runs outside the call that submitted it can meet protected pages, and pageable memory
// that a racy program has unmapped. `without_faults`, it moves bytes as a device does: whatever the
// protection, and leaving out what is unmapped.
void perform(const Copy& copy, bool without_faults) {
    const int file = without_faults ? open("/proc/self/mem", O_RDWR | O_CLOEXEC) : -1;
    // A process that is out of descriptors, or not dumpable, still needs its copies.
    if (file < 0) {
        return for_each_row(copy, std::memmove);
    }
    for_each_row(copy, [&](auto... row) { move_through(file, row...); });
    close(file);
}

void perform(const Fill& fill, bool without_faults) {
    const auto fill_row = [&](std::byte* row, const std::byte*, std::size_t size) {
        if (fill.unit == 1) {
            std::memset(row, fill.value, size);
            return;
        }
        for (std::size_t x = 0; x < size; x += fill.unit) {
            std::memcpy(row + x, &fill.value, fill.unit);
        }
    };
    if (!without_faults) {
        return for_each_row({fill.to, nullptr, fill.extent, CopyKind::Inferred}, fill_row);
    }
    std::vector<std::byte> pattern(fill.extent.width);
    fill_row(pattern.data(), nullptr, pattern.size());
    perform(Copy{fill.to, pattern.data(), fill.extent, CopyKind::Inferred}, true);
}

// Checks one side of a transfer, and gives its allocation.
Owner owner_of(const Rows& rows, const Extent& extent, bool must_be_known) {
    require(rows.base != nullptr);
    require(extent.rows == 1 || extent.width <= rows.pitch, Status::InvalidPitchValue);
    const Owner& owner = state().memory.find(rows.base);
    if (owner != nullptr || must_be_known) {
        const std::byte* end = rows.row(extent.rows - 1, extent.slices - 1) + extent.width;
        require(state().memory.holds(rows.base, static_cast<std::size_t>(end - rows.base)));
    }
    return owner;
}

Owners owners_of(const Copy& copy) {
    constexpr CopyKind kDeviceToDeviceWithoutKernel{1024}; // HIP only.
    const CopyKind kind = copy.kind;
    const bool both = kind == CopyKind::DeviceToDevice || kind == kDeviceToDeviceWithoutKernel;
    require(both || (CopyKind::HostToHost <= kind && kind <= CopyKind::Inferred),
            Status::InvalidMemcpyDirection);
    return {owner_of(copy.to, copy.extent, both || kind == CopyKind::HostToDevice),
            owner_of(copy.from, copy.extent, both || kind == CopyKind::DeviceToHost)};
}

// Nothing keeps pageable memory alive for a copy that outlives its call.
Work direct(const Copy& copy, Owners owners, bool outlives_call = false) {
    const bool may_be_gone = outlives_call && (owners.to == nullptr || owners.from == nullptr);
    return {WorkKind::Copy, [copy, owners = std::move(owners), may_be_gone] {
                perform(copy, may_be_gone || may_be_protected(owners.to) ||
                                  may_be_protected(owners.from));
            }};
}

// The source is the program's again when the call returns.
Work staged(const Copy& copy, const Owners& owners) {
    const auto [width, rows, slices] = copy.extent;
    const auto stage = std::make_shared<std::vector<std::byte>>(width * rows * slices);
    const Rows packed(stage->data(), width, width * rows);
    perform(Copy{packed, copy.from, copy.extent, copy.kind}, false);
    const Copy rest{copy.to, packed, copy.extent, copy.kind};
    return {WorkKind::Copy, [rest, stage, owners] { perform(rest, may_be_protected(owners.to)); }};
}

Stream& default_stream() {
    Stream& stream = resolve(static_cast<Stream*>(nullptr));
    refuse_if_capturing(stream.captured);
    return stream;
}

// Whether a call without "Async" may return while its transfer of this memory is pending.
bool may_stay_pending(const Owner& owner) {
    return on_device(owner) && !owner->synchronous && !(kIsHip && is_managed(owner)) &&
           (current_context().flags & runtime::kSyncMemopsFlag) == 0;
}

} // namespace

void transfer(const Copy& copy) {
    if (is_empty(copy.extent)) {
        return;
    }
    Stream& stream = default_stream();
    const Owners owners = owners_of(copy);
    submit(stream, direct(copy, owners));
    if (!may_stay_pending(owners.to) || !may_stay_pending(owners.from) ||
        (kIsHip && owners.to->device != owners.from->device)) {
        synchronize_stream(stream);
    }
}

void transfer(const Fill& fill) {
    Stream& stream = default_stream();
    transfer_async(fill, stream);
    const Owner owner = state().memory.find(fill.to.base);
    if (!may_stay_pending(owner) || (kIsHip && owner->base != fill.to.base)) {
        synchronize_stream(stream);
    }
}

void transfer_async(const Copy& copy, Stream& stream) {
    if (is_empty(copy.extent)) {
        return;
    }
    Owners owners = owners_of(copy);
    const bool reads_during_call =
        copy.source_order ? copy.source_order == SourceOrder::DuringCall : owners.from == nullptr;
    if (stream.captured.active()) {
        submit(stream, direct(copy, owners, true));
    } else if (owners.to == nullptr || (!on_device(owners.to) && !on_device(owners.from))) {
        submit(stream, direct(copy, owners));
        synchronize_stream(stream);
    } else if (reads_during_call) {
        submit(stream, staged(copy, owners));
    } else {
        submit(stream, direct(copy, std::move(owners), true));
    }
}

void transfer_async(const Fill& fill, Stream& stream) {
    if (!is_empty(fill.extent)) {
        const Owner owner = owner_of(fill.to, fill.extent, true);
        const auto run = [fill, owner] { perform(fill, may_be_protected(owner)); };
        submit(stream, {WorkKind::Memset, run});
    }
}

void check_copy(const Copy& copy) {
    if (!is_empty(copy.extent)) {
        owners_of(copy);
    }
}

} // namespace hazard::standin
