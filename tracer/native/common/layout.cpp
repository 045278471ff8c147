// No version number identifies ggml's private layouts, so each public function is called on a
// decoy whose every word is a different trampoline. The one that fires gives the slot, and the
// arguments that it receives confirm the signature.
#include "common/layout.h"

#include <dlfcn.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <utility>
#include <vector>

#include "common/isolated.h"

namespace hazard::ggml {
namespace {

constexpr Word kAnything = ~Word{0};
constexpr std::size_t kObjectHeaderSize = 32;

struct Firing {
    int position;
    Arguments arguments;
};

std::jmp_buf escape;
Firing firing;

// Leaves by longjmp, so that ggml never acts on a made-up result.
template <int Position> Word trampoline(HAZARD_ANY_PARAMETERS) {
    firing = {Position, HAZARD_ANY_ARGUMENTS};
    std::longjmp(escape, 1);
}

using Decoy = std::array<Word, kMaxObjectWords>;

template <int... Positions> Decoy make_decoy(std::integer_sequence<int, Positions...>) {
    return {to_word(&trampoline<Positions>)...};
}

// The objects that the questions pass to ggml.
struct Props {
    Decoy decoy = make_decoy(std::make_integer_sequence<int, kMaxObjectWords>());
    Decoy other_backend = decoy;
    alignas(64) char bytes[1024] = {};
    PaddedTensor first = make_tensor();
    PaddedTensor second = make_tensor();
    Tensor* firsts[1] = {&first.tensor};
    Tensor* seconds[1] = {&second.tensor};
    std::size_t offsets[1] = {8};
    std::size_t sizes[1] = {16};
    Event event{reinterpret_cast<Device*>(&decoy), nullptr};

    PaddedTensor make_tensor() {
        PaddedTensor padded{};
        padded.tensor.buffer = reinterpret_cast<Buffer*>(&decoy);
        padded.tensor.data = bytes;
        for (int axis = 0; axis < kMaxDimensions; ++axis) {
            padded.tensor.extent[axis] = axis == 0 ? sizeof(bytes) / sizeof(float) : 1;
            padded.tensor.stride[axis] = axis == 0 ? sizeof(float) : sizeof(bytes);
        }
        return padded;
    }
};

struct Question {
    Slot slot;
    const char* function;
    std::vector<Word> passed;
    std::vector<Word> expected = {}; // Empty: the slot receives just what was passed.
};

std::vector<Question> backend_questions(Props& props) {
    const Word self = to_word(&props.decoy);
    const Word other = to_word(&props.other_backend);
    const Word tensor = to_word(&props.first);
    const Word host = to_word(props.bytes);
    const Word event = to_word(&props.event);
    return {
        {Slot::BackendName, "ggml_backend_name", {self}},
        {Slot::BackendFree, "ggml_backend_free", {self}},
        {Slot::SetAsync, "ggml_backend_tensor_set_async", {self, tensor, host, 8, 16}},
        {Slot::GetAsync, "ggml_backend_tensor_get_async", {self, tensor, host, 8, 16}},
        {Slot::Set2dAsync,
         "ggml_backend_tensor_set_2d_async",
         {self, tensor, host, 8, 16, 2, 32, 64}},
        {Slot::Get2dAsync,
         "ggml_backend_tensor_get_2d_async",
         {self, tensor, host, 8, 16, 2, 32, 64}},
        {Slot::CopyAsync,
         "ggml_backend_tensor_copy_async",
         {other, self, tensor, to_word(&props.second)}},
        {Slot::Synchronize, "ggml_backend_synchronize", {self}},
        {Slot::PlanCreate, "ggml_backend_graph_plan_create", {self, host}},
        {Slot::PlanFree, "ggml_backend_graph_plan_free", {self, host}},
        {Slot::PlanCompute, "ggml_backend_graph_plan_compute", {self, host}},
        {Slot::GraphCompute, "ggml_backend_graph_compute_async", {self, host}},
        {Slot::EventRecord, "ggml_backend_event_record", {event, self}, {self, event}},
        {Slot::EventWait, "ggml_backend_event_wait", {self, event}},
    };
}

std::vector<Question> buffer_questions(Props& props) {
    const Word self = to_word(&props.decoy);
    const Word tensor = to_word(&props.first);
    const Word second = to_word(&props.second);
    const Word host = to_word(props.bytes);
    const Word tensors = to_word(props.firsts);
    const Word seconds = to_word(props.seconds);
    const Word offsets = to_word(props.offsets);
    const Word sizes = to_word(props.sizes);
    const auto transfer = [&](Slot slot, const char* function, std::vector<Word> passed) {
        std::vector<Word> expected = passed;
        expected.insert(expected.begin(), self);
        return Question{slot, function, passed, expected};
    };
    const auto batch = [&](Slot slot, const char* function) {
        return Question{slot,
                        function,
                        {tensors, host, offsets, sizes, offsets, 1},
                        {self, tensors, kAnything, offsets, sizes, 1}};
    };
    return {
        {Slot::BufferFree, "ggml_backend_buffer_free", {self}},
        {Slot::BufferBase, "ggml_backend_buffer_get_base", {self}},
        {Slot::InitTensor, "ggml_backend_buffer_init_tensor", {self, tensor}},
        {Slot::Clear, "ggml_backend_buffer_clear", {self, 7}},
        {Slot::Reset, "ggml_backend_buffer_reset", {self}},
        batch(Slot::SetBatch, "ggml_backend_tensor_set_n"),
        batch(Slot::GetBatch, "ggml_backend_tensor_get_n"),
        transfer(Slot::CopyBatch, "ggml_backend_tensor_copy_n", {tensors, seconds, 1}),
        transfer(Slot::Set, "ggml_backend_tensor_set", {tensor, host, 8, 16}),
        transfer(Slot::Get, "ggml_backend_tensor_get", {tensor, host, 8, 16}),
        transfer(Slot::Set2d, "ggml_backend_tensor_set_2d", {tensor, host, 8, 16, 2, 32, 64}),
        transfer(Slot::Get2d, "ggml_backend_tensor_get_2d", {tensor, host, 8, 16, 2, 32, 64}),
        transfer(Slot::Memset, "ggml_backend_tensor_memset", {tensor, 7, 8, 16}),
        transfer(Slot::Copy, "ggml_backend_buffer_copy_tensor", {tensor, second}),
    };
}

std::vector<Question> device_questions(Props& props) {
    const Word self = to_word(&props.decoy);
    const Word tensor = to_word(&props.first);
    const Word host = to_word(props.bytes);
    const Word event = to_word(&props.event);
    return {
        {Slot::TypeName, "ggml_backend_buft_name", {self}},
        {Slot::TypeAllocate, "ggml_backend_buft_alloc_buffer", {self, 64}},
        {Slot::TypeAlignment, "ggml_backend_buft_get_alignment", {self}},
        {Slot::TypeIsHost, "ggml_backend_buft_is_host", {self}},
        {Slot::DeviceName, "ggml_backend_dev_name", {self}},
        {Slot::DeviceDescription, "ggml_backend_dev_description", {self}},
        {Slot::DeviceMemory, "ggml_backend_dev_memory", {self, host, host + 8}},
        {Slot::DeviceKind, "ggml_backend_dev_type", {self}},
        {Slot::DeviceProperties, "ggml_backend_dev_get_props", {self, host}},
        {Slot::DeviceNewBackend, "ggml_backend_dev_init", {self, host}},
        {Slot::DeviceBufferType, "ggml_backend_dev_buffer_type", {self}},
        {Slot::DeviceHostBufferType, "ggml_backend_dev_host_buffer_type", {self}},
        {Slot::DeviceSupportsOp, "ggml_backend_dev_supports_op", {self, tensor}},
        {Slot::DeviceSupportsBufferType, "ggml_backend_dev_supports_buft", {self, host}},
        {Slot::DeviceOffloadsOp, "ggml_backend_dev_offload_op", {self, tensor}},
        {Slot::EventNew, "ggml_backend_event_new", {self}},
        {Slot::EventFree, "ggml_backend_event_free", {event}, {self, event}},
        {Slot::EventSynchronize, "ggml_backend_event_synchronize", {event}, {self, event}},
        {Slot::RegistryName, "ggml_backend_reg_name", {self}},
        {Slot::RegistryDeviceCount, "ggml_backend_reg_dev_count", {self}},
        {Slot::RegistryDevice, "ggml_backend_reg_dev_get", {self, 0}},
        {Slot::RegistryProcedure, "ggml_backend_reg_get_proc_address", {self, host}},
    };
}

// Slots that some builds lack. Every other one must answer.
bool is_optional(Slot slot) {
    constexpr Slot kOptional[] = {
        Slot::Set2dAsync, Slot::Get2dAsync, Slot::PlanCreate, Slot::PlanFree, Slot::PlanCompute,
        Slot::InitTensor, Slot::Reset,      Slot::Set2d,      Slot::Get2d,    Slot::SetBatch,
        Slot::GetBatch,   Slot::Copy,       Slot::CopyBatch,
    };
    return std::find(std::begin(kOptional), std::end(kOptional), slot) != std::end(kOptional);
}

Firing call_on_decoy(AnyFunction function, const std::vector<Word>& passed) {
    Arguments arguments;
    std::copy(passed.begin(), passed.end(), arguments.words.begin());
    firing.position = kAbsent;
    if (setjmp(escape) == 0) {
        arguments.forward(function);
    }
    return firing;
}

bool received(const Firing& fired, const Question& question) {
    const std::vector<Word>& expected =
        question.expected.empty() ? question.passed : question.expected;
    return std::equal(expected.begin(), expected.end(), fired.arguments.words.begin(),
                      [](Word wanted, Word got) { return wanted == kAnything || wanted == got; });
}

class Probe {
  public:
    explicit Probe(void* library) : library_(library) { layout_.slots.fill(kAbsent); }

    void run() {
        Props props;
        understood_ = check_tensor(props) && ask_all(backend_questions(props)) &&
                      ask_all(buffer_questions(props)) && ask_all(device_questions(props)) &&
                      find_fields(props) && inspect_plain_buffer(props);
    }

    bool understood() const { return understood_; }
    const Layout& layout() const { return layout_; }
    const char* last_function() const { return last_function_; }

  private:
    AnyFunction find(const char* function) {
        std::snprintf(last_function_, sizeof(last_function_), "%s", function);
        return reinterpret_cast<AnyFunction>(dlsym(library_, function));
    }

    Word evaluate(const char* name, const Arguments& arguments) {
        const AnyFunction function = find(name);
        return function != nullptr ? arguments.forward(function) : 0;
    }

    bool check_tensor(Props& props) {
        const Arguments tensor{{to_word(&props.first)}};
        layout_.tensor_size = evaluate("ggml_tensor_overhead", {}) - kObjectHeaderSize;
        return layout_.tensor_size >= sizeof(Tensor) && layout_.tensor_size <= kMaxTensorSize &&
               evaluate("ggml_get_name", tensor) == to_word(props.first.tensor.name) &&
               evaluate("ggml_get_data", tensor) == to_word(props.bytes) &&
               evaluate("ggml_nbytes", tensor) == sizeof(props.bytes);
    }

    bool ask(const Question& question) {
        const AnyFunction function = find(question.function);
        if (function == nullptr) {
            return is_optional(question.slot);
        }
        const Firing fired = call_on_decoy(function, question.passed);
        if (fired.position == kAbsent) {
            return false;
        }
        if (!received(fired, question)) {
            return is_batch_slot(fired.position, question.slot);
        }
        layout_.slots[static_cast<std::size_t>(question.slot)] = fired.position;
        return true;
    }

    // A build may serve a single transfer through the batched slot, and have none of its own.
    bool is_batch_slot(int position, Slot asked) const {
        return asked >= kBufferSlots.first && asked <= kBufferSlots.last &&
               (position == layout_.index(Slot::SetBatch) ||
                position == layout_.index(Slot::GetBatch) ||
                position == layout_.index(Slot::CopyBatch));
    }

    bool ask_all(const std::vector<Question>& questions) {
        return std::all_of(questions.begin(), questions.end(),
                           [this](const Question& question) { return ask(question); });
    }

    // A getter returns the decoy's word at its field.
    bool find_field(const char* getter, const Decoy& decoy, int& position) {
        const Word value = evaluate(getter, {{to_word(&decoy)}});
        position = static_cast<int>(std::find(decoy.begin(), decoy.end(), value) - decoy.begin());
        return position < kMaxObjectWords;
    }

    bool find_fields(const Props& props) {
        return find_field("ggml_backend_get_device", props.decoy, layout_.backend_device) &&
               find_field("ggml_backend_buffer_get_type", props.decoy, layout_.buffer_type) &&
               find_field("ggml_backend_buft_get_device", props.decoy, layout_.type_device) &&
               find_field("ggml_backend_dev_backend_reg", props.decoy, layout_.device_registry);
    }

    bool inspect_plain_buffer(Props& props) {
        const Arguments memory{{to_word(props.bytes), sizeof(props.bytes)}};
        const auto* buffer =
            reinterpret_cast<const void*>(evaluate("ggml_backend_cpu_buffer_from_ptr", memory));
        if (buffer == nullptr ||
            layout_.buffer_type > static_cast<int>(std::size(FunctionTable{}.slots))) {
            return false;
        }
        layout_.plain_buffer_clear = layout_.get(buffer, Slot::Clear);
        layout_.buffer_context = layout_.buffer_type + 1;
        return Layout::field(buffer, layout_.buffer_context) == to_word(props.bytes);
    }

    void* library_;
    Layout layout_{};
    bool understood_ = false;
    char last_function_[64] = "";
};

} // namespace

bool Layout::names(SlotGroup group, int position) const {
    const auto first = slots.begin() + static_cast<int>(group.first);
    const auto end = slots.begin() + static_cast<int>(group.last) + 1;
    return std::find(first, end, position) != end;
}

std::string probe_layout(void* library, Layout& layout) {
    Probe probe(library);
    run_isolated([](void* state) { static_cast<Probe*>(state)->run(); }, &probe, sizeof(probe));
    if (probe.understood()) {
        layout = probe.layout();
        return "";
    }
    if (probe.last_function()[0] == '\0') {
        return "this ggml's interface layout could not be probed: a helper process did not start";
    }
    return std::string("this ggml's interface layout is not recognised: ") + probe.last_function() +
           " is missing or does not behave as expected";
}

} // namespace hazard::ggml
