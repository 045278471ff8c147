// The bytes that the operands of a BLAS call are.
#pragma once

#include "recorder/cuda_hip/blas/operands.h"

namespace hazard::blas {

// An operand of more pieces has this many exact ones, and an upper bound for the rest.
constexpr std::int64_t kMaxPieces = 1024;

// Whatever lies inside it occurs `count` times, `stride` bytes apart.
struct Repeat {
    std::int64_t count = 1;
    std::int64_t stride = 0;

    std::int64_t reach() const { return (count - 1) * stride; }
};

// Runs of `width` bytes, in two dimensions.
struct Lattice {
    const char* start;
    std::int64_t width;
    Repeat inner = {};
    Repeat outer = {};
};

inline std::int64_t bytes_in(std::int64_t elements, int bits) {
    return (elements * bits + 7) / 8;
}

// A vector with a negative increment is taken from its far end, and lies where it would otherwise.
// A batch with a negative stride goes down from its address.
inline Lattice lattice_of(const Operand& operand) {
    const auto repeat = [&](std::int64_t count, std::int64_t stride) {
        return stride == 0 ? Repeat{} : Repeat{count, bytes_in(std::abs(stride), operand.bits)};
    };
    const Repeat batch = repeat(operand.batch.count, operand.batch.stride);
    return {operand.address - (operand.batch.stride < 0 ? batch.reach() : 0),
            bytes_in(operand.dimensions.rows, operand.bits),
            repeat(operand.dimensions.columns, operand.leading_dimension), batch};
}

// The same bytes in as few dimensions as will do. If one is left, it is the inner.
inline Lattice simplified(Lattice lattice) {
    auto& [start, width, inner, outer] = lattice;
    if (outer.count > 1 && outer.stride < inner.stride) {
        std::swap(inner, outer);
    }
    while (inner.count * outer.count > 1 && (inner.count == 1 || inner.stride <= width)) {
        width += inner.reach();
        inner = std::exchange(outer, {});
    }
    if (outer.stride == inner.count * inner.stride) {
        inner.count *= std::exchange(outer, {}).count;
    }
    return lattice;
}

// Turns one operand into spans.
class SpanWriter {
  public:
    SpanWriter(const Operand& operand, std::string_view name, const TrackedBuffer* holder,
               Spans& spans)
        : operand_(operand), name_(name), spans_(spans),
          host_buffer_(holder != nullptr && holder->memory != Memory::Device ? holder : nullptr) {}

    void write() {
        const Lattice whole = lattice_of(operand_);
        const bool is_complete =
            operand_.dimensions.part == Part::Whole ? write_lattice(whole) : write_triangle(whole);
        const auto [start, width, inner, outer] = simplified(whole);
        if (!is_complete && outer.count == 1 && !is_watched()) {
            write_span(start, width, inner, false);
        } else if (!is_complete) {
            write_span(start, width + inner.reach() + outer.reach(), {}, false);
        }
    }

  private:
    bool is_watched() const { return host_buffer_ != nullptr || operand_.side == Side::Host; }

    // These three return false once there are too many pieces.
    bool write_triangle(const Lattice& whole) {
        const Part part = operand_.dimensions.part;
        const bool is_lower = part == Part::Lower || part == Part::StrictlyLower;
        const std::int64_t diagonal = part == Part::Lower || part == Part::Upper ? 1 : 0;
        const std::int64_t size = operand_.dimensions.rows;
        for (std::int64_t column = 0; column < size; ++column) {
            const std::int64_t rows = (is_lower ? size - 1 - column : column) + diagonal;
            const std::int64_t offset =
                column * whole.inner.stride + (is_lower ? bytes_in(size - rows, operand_.bits) : 0);
            if (rows > 0 && !write_lattice({whole.start + offset, bytes_in(rows, operand_.bits),
                                            whole.outer})) {
                return false;
            }
        }
        return true;
    }

    bool write_lattice(const Lattice& lattice) {
        auto [start, width, inner, outer] = simplified(lattice);
        if (outer.count > inner.count) {
            std::swap(inner, outer);
        }
        for (std::int64_t index = 0; index < outer.count; ++index) {
            if (!write_runs(start + index * outer.stride, width, inner)) {
                return false;
            }
        }
        return true;
    }

    // Host memory is watched by whole spans, so there a store between two runs would count.
    bool write_runs(const char* start, std::int64_t width, Repeat runs) {
        for (std::int64_t index = 0; index < (is_watched() ? runs.count : 1); ++index) {
            if (++pieces_ > kMaxPieces) {
                return false;
            }
            write_span(start + index * runs.stride, width, is_watched() ? Repeat{} : runs,
                       operand_.exact);
        }
        return true;
    }

    // No library checks its operands' bounds, and the watch must not read past a buffer's.
    void write_span(const char* start, std::int64_t width, Repeat runs, bool exact) {
        const char* end = start + width + runs.reach();
        if (host_buffer_ != nullptr) {
            start = std::max<const char*>(start, host_buffer_->base);
            end = std::clamp<const char*>(host_buffer_->base + host_buffer_->size, start,
                                          std::max(start, end));
        }
        Span& span = spans_.push_back({start, static_cast<std::uint64_t>(end - start),
                                       operand_.mode, operand_.side, exact, name_});
        if (runs.count > 1) {
            span.width = static_cast<std::uint64_t>(width);
            span.stride = static_cast<std::uint64_t>(runs.stride);
        }
    }

    const Operand& operand_;
    std::string_view name_;
    Spans& spans_;
    const TrackedBuffer* host_buffer_;
    std::int64_t pieces_ = 0;
};

// Like "A of cublasSgemm". It is never freed, since a captured graph keeps it.
inline std::string_view name_of(const Operand& operand, const RuntimeFunction& function) {
    static auto* const names = new std::map<std::pair<const char*, const char*>, std::string>;
    std::string& name = (*names)[{operand.name, function.name}];
    if (name.empty()) {
        const std::string_view symbol = function.name;
        name.append(operand.name).append(" of ").append(symbol.substr(0, symbol.find('_')));
    }
    return name;
}

inline Spans spans_of(Recorder& recorder, const RuntimeFunction& function,
                      const Operands& operands) {
    Spans spans;
    for (const Operand& operand : operands.known) {
        const TrackedBuffer* holder = recorder.buffers.holder_of(operand.address);
        if (holder != nullptr && holder->is_released && operand.side != Side::Device) {
            holder = nullptr; // Pageable memory has taken the address.
        }
        // Only a result for the host has no side. No pending work can touch a pageable one.
        if (holder != nullptr || operand.side != Side::Unknown) {
            SpanWriter(operand, name_of(operand, function), holder, spans).write();
        }
    }
    return spans;
}

} // namespace hazard::blas
