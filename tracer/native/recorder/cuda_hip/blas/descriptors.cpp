#include "recorder/cuda_hip/blas/descriptors.h"

#include <map>
#include <unordered_map>

#include "recorder/cuda_hip/blas/library_function.h"
#include "recorder/cuda_hip/blas/operands.h"

namespace hazard::blas {
namespace {

struct Attribute {
    Word value;
    std::size_t size;
};

using Attributes = std::map<int, Attribute>;

// By descriptor. Only under the recorder's lock.
std::unordered_map<Word, Attributes>& followed() {
    static auto* const all = new std::unordered_map<Word, Attributes>;
    return *all;
}

bool read_followed(Word handle, int number, void* value, std::size_t size) {
    bool is_set = false;
    with_recorder([&](Recorder&) {
        const auto descriptor = followed().find(handle);
        if (descriptor == followed().end()) {
            return;
        }
        const auto attribute = descriptor->second.find(number);
        is_set = attribute != descriptor->second.end() && attribute->second.size >= size;
        if (is_set) {
            std::memcpy(value, &attribute->second.value, size);
        }
    });
    return is_set;
}

} // namespace

bool Descriptor::read(Constant attribute, void* value, std::size_t size) const {
    const int number = number_for(call_, attribute);
    if (number == kAbsent || handle_ == 0) {
        return false;
    }
    if (call_.function.layer == Layer::Hip) {
        return read_followed(handle_, number, value, size);
    }
    thread_local LibraryFunction of_layout("cublasLtMatrixLayoutGetAttribute");
    thread_local LibraryFunction of_matmul("cublasLtMatmulDescGetAttribute");
    LibraryFunction& ask = kind_ == DescriptorKind::Layout ? of_layout : of_matmul;
    std::size_t written = 0;
    return ask(call_, handle_, static_cast<Word>(number), to_word(value), size, to_word(&written));
}

void create_layout(RuntimeCall& call) {
    call.forward_then([&](Recorder&) {
        followed()[call.result(0)] = {
            {layout::kType.hip, {call.words[1], sizeof(int)}},
            {layout::kRows.hip, {call.words[2], sizeof(Word)}},
            {layout::kColumns.hip, {call.words[3], sizeof(Word)}},
            {layout::kLeadingDimension.hip, {call.words[4], sizeof(Word)}},
        };
    });
}

void create_matmul_description(RuntimeCall& call) {
    call.forward_then([&](Recorder&) {
        followed()[call.result(0)] = {{matmul::kScaleType.hip, {call.words[2], sizeof(int)}}};
    });
}

void set_attribute(RuntimeCall& call) {
    call.forward_then([&](Recorder&) {
        Attribute attribute{0, std::min(call.words[3], sizeof(Word))};
        std::memcpy(&attribute.value, call.pointer<void>(2), attribute.size);
        followed()[call.words[0]][call.integer(1)] = attribute;
    });
}

void destroy_descriptor(RuntimeCall& call) {
    with_recorder([&](Recorder&) { followed().erase(call.words[0]); });
    call.forward();
}

} // namespace hazard::blas
