#include "recorder/cuda_hip/kernels/arguments.h"

#include "recorder/cuda_hip/structs.h"

namespace hazard::kernels {
namespace {

std::string_view packed_arguments(const Word* extra) {
    const char* buffer = nullptr;
    const std::size_t* size = nullptr;
    // CUDA ends the list with 0, and HIP with 3.
    for (; extra != nullptr; extra += 2) {
        if (extra[0] == runtime::kExtraBuffer) {
            buffer = reinterpret_cast<const char*>(extra[1]);
        } else if (extra[0] == runtime::kExtraBufferSize) {
            size = reinterpret_cast<const std::size_t*>(extra[1]);
        } else {
            break;
        }
    }
    return buffer != nullptr && size != nullptr ? std::string_view(buffer, *size) : "";
}

std::string_view bytes_of(const Launch& launch, std::string_view packed, const Layout& layout,
                          std::size_t index) {
    const Parameter& parameter = layout[index];
    if (launch.values == nullptr) {
        return packed.substr(std::min(parameter.offset, packed.size()), parameter.size);
    }
    const char* value = launch.values[index];
    return value != nullptr ? std::string_view(value, parameter.size) : "";
}

void add_pointer(Spans& spans, const char* address, const Parameter& parameter,
                 const BufferTable& buffers) {
    const TrackedBuffer* holder = buffers.holder_of(address);
    // Ordinary host memory is out of a kernel's reach, and may have taken a released address.
    if (holder == nullptr || holder->memory == Memory::Host ||
        (holder->is_released && holder->memory != Memory::Device)) {
        return;
    }
    const auto length = static_cast<std::size_t>(holder->base + holder->size - address);
    const Mode mode = parameter.is_read_only ? Mode::Read : Mode::Write;
    spans.push_back({address, length, mode, Side::Device, false, parameter.name});
    spans.back().may_be_no_pointer = parameter.size > sizeof(Word);
}

} // namespace

Spans pointed_to(const Launch& launch, const Layout& layout, const BufferTable& buffers) {
    const std::string_view packed = packed_arguments(launch.extra);
    Spans spans;
    for (std::size_t index = 0; index < layout.size(); ++index) {
        const std::string_view bytes = bytes_of(launch, packed, layout, index);
        for (std::size_t at = 0; at + sizeof(Word) <= bytes.size(); at += sizeof(Word)) {
            const char* address = nullptr;
            std::memcpy(&address, bytes.data() + at, sizeof(address));
            add_pointer(spans, address, layout[index], buffers);
        }
    }
    return spans;
}

} // namespace hazard::kernels
