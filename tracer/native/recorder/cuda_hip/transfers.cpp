#include "recorder/cuda_hip/transfers.h"

#include "recorder/cuda_hip/driver.h"

namespace hazard::runtime {
namespace {

// Up to so many rows get a span each, so that only their bytes are watched. Beyond that each slice
// gets one with a stride, and beyond so many slices one span is a bound on them all.
constexpr std::size_t kMaxSpans = 1024;

Side side_of(CopyKind kind, Mode mode) {
    const CopyKind one_way = mode == Mode::Read ? CopyKind::DeviceToHost : CopyKind::HostToDevice;
    return kind == one_way || kind == CopyKind::DeviceToDevice ? Side::Device : Side::Host;
}

// Device memory can come without a call: the address of a variable that a kernel hands out, say.
// HIP's form of the question would change the program's last error.
Side infer_side(const char* address, Layer layer) {
    static DriverFunction get_attribute("cuPointerGetAttribute");
    bool is_known = false;
    with_recorder(
        [&](Recorder& recorder) { is_known = recorder.buffers.holder_of(address) != nullptr; });
    DriverMemory type = DriverMemory::Host;
    if (!is_known && layer == Layer::Cuda) {
        get_attribute(to_word(&type), kMemoryTypeAttribute, to_word(address));
    }
    return type == DriverMemory::Device ? Side::Device : Side::Unknown;
}

} // namespace

Transfer unchecked_array_copy() {
    state_gap(gaps::kUnrecorded, "copies to and from arrays are not checked");
    return {{}, {}, {}, CopyKind::Inferred, 1};
}

void add_spans(Spans& spans, const Transfer& transfer, Mode mode, Layer layer) {
    const Block& block = mode == Mode::Read ? transfer.source : transfer.destination;
    const auto [width, rows, slices] = transfer.extent;
    if (block.start == nullptr || width == 0 || rows == 0 || slices == 0) {
        return;
    }
    const Side side = transfer.kind == CopyKind::Inferred ? infer_side(block.start, layer)
                                                          : side_of(transfer.kind, mode);
    const std::size_t whole =
        (slices - 1) * block.slice_stride + (rows - 1) * block.row_stride + width;
    const bool has_gaps = whole > width * rows * slices;
    if (!has_gaps || slices > kMaxSpans) {
        spans.push_back({block.start, whole, mode, side, !has_gaps, block.name});
        return;
    }
    for (std::size_t slice = 0; slice < slices; ++slice) {
        if (rows > kMaxSpans / slices) {
            spans.push_back({block.start + slice * block.slice_stride,
                             (rows - 1) * block.row_stride + width, mode, side, true, block.name,
                             width, block.row_stride});
            continue;
        }
        for (std::size_t row = 0; row < rows; ++row) {
            spans.push_back({block.start + slice * block.slice_stride + row * block.row_stride,
                             width, mode, side, true, block.name});
        }
    }
}

void submit_transfer(RuntimeCall& call, const Transfer& transfer, Operation operation,
                     Word stream) {
    StreamWork work{operation, stream};
    work.form = transfer.extent.rows * transfer.extent.slices > 1 ? Form::Strided : Form::Single;
    // HIP takes a 2D or 3D copy's stated direction at its word, whatever the memory is.
    if (call.function.layer == Layer::Hip && operation == Operation::Memcpy &&
        transfer.kind == CopyKind::DeviceToDevice && transfer.source.row_stride != 0) {
        work.behaves_as = Operation::MemcpyAsync;
    }
    abandon_if_out_of_memory([&] {
        add_spans(work.spans, transfer, Mode::Read, call.function.layer);
        add_spans(work.spans, transfer, Mode::Write, call.function.layer);
    });
    submit(call, call.function, work);
}

} // namespace hazard::runtime
