// No version number identifies ggml's private layouts, so each public function is called on a
// decoy whose every word is a different trampoline. The one that fires gives the slot, and the
// arguments that it receives confirm the signature.
#include "common/layout.h"

#include <algorithm>
#include <csetjmp>
#include <vector>

#include "common/isolated.h"

namespace hazard::ggml {
namespace {

constexpr Word kAnything = ~Word{0};
constexpr std::size_t kObjectHeaderSize = 32;

std::jmp_buf escape;
int fired_position;
Arguments fired_arguments;

// Leaves by longjmp, so that ggml never acts on a made-up result.
template <int Position> Word trampoline(HAZARD_ANY_PARAMETERS) {
    fired_position = Position;
    fired_arguments = HAZARD_ANY_ARGUMENTS;
    std::longjmp(escape, 1);
}

template <int... Position> auto trampolines(std::integer_sequence<int, Position...>) {
    return std::array{to_word(&trampoline<Position>)...};
}

// The made-up objects that are passed to ggml.
struct Decoys {
    using Object = std::array<Word, kMaxObjectWords>;

    Object object = trampolines(std::make_integer_sequence<int, kMaxObjectWords>());
    Object other_backend = object;
    alignas(64) char bytes[1024] = {};
    PaddedTensor first = make_tensor();
    PaddedTensor second = make_tensor();
    Word batch[4] = {to_word(&first), to_word(&second), 8, 16}; // Four arrays of one item.
    Event event{reinterpret_cast<Device*>(&object), nullptr};

    PaddedTensor make_tensor() {
        PaddedTensor padded{};
        padded.tensor.buffer = reinterpret_cast<Buffer*>(&object);
        padded.tensor.data = bytes;
        for (int axis = 0; axis < kMaxDimensions; ++axis) {
            padded.tensor.extent[axis] = axis == 0 ? sizeof(bytes) / sizeof(float) : 1;
            padded.tensor.stride[axis] = axis == 0 ? sizeof(float) : sizeof(bytes);
        }
        return padded;
    }
};

enum Need { kRequired, kOptional };

// One row of slots.def.
struct Question {
    Slot slot;
    Need need;
    const char* function;
    std::vector<Word> passed;
    std::vector<Word> received = passed;
};

std::vector<Question> questions_about(const Decoys& decoys) {
    const Word self = to_word(&decoys.object), other = to_word(&decoys.other_backend);
    const Word tensor = to_word(&decoys.first), second = to_word(&decoys.second);
    const Word tensors = to_word(&decoys.batch[0]), seconds = to_word(&decoys.batch[1]);
    const Word offsets = to_word(&decoys.batch[2]), sizes = to_word(&decoys.batch[3]);
    const Word host = to_word(decoys.bytes), event = to_word(&decoys.event);
    return {
#define SLOT(name, ...) {Slot::name, __VA_ARGS__},
#include "common/slots.def"
#undef SLOT
    };
}

// Returns whether a trampoline fired, with the words that the question expects.
bool is_passed_on(AnyFunction function, const Question& question) {
    Arguments arguments;
    std::copy(question.passed.begin(), question.passed.end(), arguments.words.begin());
    fired_position = kAbsent;
    if (setjmp(escape) == 0) {
        arguments.forward(function);
        return false;
    }
    return std::equal(question.received.begin(), question.received.end(),
                      fired_arguments.words.begin(),
                      [](Word wanted, Word got) { return wanted == kAnything || wanted == got; });
}

// One kind of interface table: its rows of slots.def, and the field that follows it in its object.
// The registry's table is counted with the device's.
struct InterfaceTable {
    Slot first;
    Slot last;
    int Layout::* end;

    bool has(Slot slot) const { return slot >= first && slot <= last; }
};

constexpr InterfaceTable kBackendTable{Slot::BackendName, Slot::EventWait, &Layout::backend_device};
constexpr InterfaceTable kBufferTable{Slot::BufferFree, Slot::Copy, &Layout::buffer_type};
constexpr InterfaceTable kTypeTable{Slot::TypeName, Slot::TypeIsHost, &Layout::type_device};
constexpr InterfaceTable kDeviceTable{Slot::DeviceName, Slot::RegistryProcedure,
                                      &Layout::device_registry};

// The tables of llama.cpp's releases, for the slots whose functions a linker has dropped. One is
// believed if it has the probed size, and agrees with every slot that could be probed.
struct ReleasedTable {
    InterfaceTable kind;
    int end;
    std::array<int, 18> positions; // In the order of slots.def.
};

constexpr int kNo = kAbsent;
constexpr ReleasedTable kReleasedTables[] = {
    {kBackendTable, 14, {1, 2, 3, 4, kNo, kNo, 5, 6, 7, 8, 10, 11, 12, 13}},
    {kBackendTable, 15, {1, 2, 3, 4, kNo, kNo, 5, 6, 7, 8, 10, 11, 12, 13}},
    {kBackendTable, 17, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14, 15}},
    {kBufferTable, 9, {0, 1, 2, 7, 8, kNo, kNo, kNo, 4, 5, kNo, kNo, 3, 6}},
    {kBufferTable, 11, {0, 1, 2, 9, 10, kNo, kNo, kNo, 4, 5, 6, 7, 3, 8}},
    {kBufferTable, 14, {0, 1, 2, 9, 10, 11, 12, 13, 4, 5, 6, 7, 3, 8}},
    {kTypeTable, 6, {0, 1, 2, 5}},
    {kTypeTable, 8, {0, 1, 3, 7}},
    {kDeviceTable, 15, {0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 1, 2, 3, 4}},
};

struct Probe {
    Library library;
    Layout layout{};
    bool is_understood = false;
    const char* last_function = nullptr; // A literal, so it outlives the copy that sets it.

    void run() {
        Decoys decoys;
        const std::vector<Question> questions = questions_about(decoys);
        layout.slots.fill(kAbsent);
        const auto is_answered = [&](const Question& question) { return ask(question, decoys); };
        const auto is_placed = [&](const Question& question) { return place_dropped(question); };
        is_understood = check_tensor(decoys) && find_fields(decoys.object) &&
                        std::all_of(questions.begin(), questions.end(), is_answered) &&
                        std::all_of(questions.begin(), questions.end(), is_placed) &&
                        inspect_plain_buffer(decoys);
    }

    AnyFunction find(const char* function) {
        last_function = function;
        return reinterpret_cast<AnyFunction>(library.find(function));
    }

    bool is_dropped(const char* function) { return find(function) == nullptr && library.linked_in; }

    Word evaluate(const char* name, const Arguments& arguments) {
        const AnyFunction function = find(name);
        return function != nullptr ? arguments.forward(function) : 0;
    }

    bool check_tensor(const Decoys& decoys) {
        const Arguments tensor{{to_word(&decoys.first)}};
        const auto gives = [&](const char* getter, const char* address) {
            return is_dropped(getter) || evaluate(getter, tensor) == to_word(address);
        };
        layout.tensor_size = evaluate("ggml_tensor_overhead", {}) - kObjectHeaderSize;
        return layout.tensor_size >= sizeof(Tensor) && layout.tensor_size <= kMaxTensorSize &&
               gives("ggml_get_name", decoys.first.tensor.name) &&
               gives("ggml_get_data", decoys.bytes) &&
               evaluate("ggml_nbytes", tensor) == sizeof(decoys.bytes);
    }

    bool ask(const Question& question, Decoys& decoys) {
        const AnyFunction function = find(question.function);
        if (function == nullptr) {
            return question.need == kOptional || is_dropped(question.function);
        }
        // ollama's ggml has flags behind a buffer's size and a type's context, which must be unset.
        const int flags = kBufferTable.has(question.slot) ? layout.buffer_type + 3
                          : kTypeTable.has(question.slot) ? layout.type_device + 2
                                                          : kMaxObjectWords;
        for (std::size_t word = 0; word < decoys.object.size(); ++word) {
            decoys.object[word] = int(word) < flags ? decoys.other_backend[word] : 0;
        }
        if (is_passed_on(function, question)) {
            layout.slots[static_cast<std::size_t>(question.slot)] = fired_position;
            return true;
        }
        // A build may serve a single transfer through a batched slot, and have none of its own.
        return question.slot >= Slot::SetBatch && question.slot <= Slot::Copy &&
               fired_position != kAbsent &&
               is_among(fired_position, Slot::SetBatch, Slot::CopyBatch);
    }

    // Returns whether the slot is now known, or can be done without.
    bool place_dropped(const Question& question) {
        if (!is_dropped(question.function)) {
            return true;
        }
        for (const auto& [kind, end, positions] : kReleasedTables) {
            int* slots = layout.slots.data();
            const auto agrees = [](int probed, int known) {
                return probed == kAbsent || probed == known;
            };
            if (kind.has(question.slot) && layout.*kind.end == end &&
                std::equal(slots + int(kind.first), slots + int(kind.last) + 1, positions.begin(),
                           agrees)) {
                slots[int(question.slot)] = positions.data()[int(question.slot) - int(kind.first)];
                return true;
            }
        }
        return question.need == kOptional;
    }

    bool is_among(int position, Slot first, Slot last) const {
        const int* slots = layout.slots.data();
        return std::count(slots + int(first), slots + int(last) + 1, position) != 0;
    }

    // A getter returns the decoy's word at its field.
    bool find_fields(const Decoys::Object& decoy) {
        const auto find_field = [&](const char* getter, int& position) {
            const Word value = evaluate(getter, {{to_word(&decoy)}});
            position = int(std::find(decoy.begin(), decoy.end(), value) - decoy.begin());
            return position < kMaxObjectWords;
        };
        return find_field("ggml_backend_get_device", layout.backend_device) &&
               find_field("ggml_backend_buffer_get_type", layout.buffer_type) &&
               find_field("ggml_backend_buft_get_device", layout.type_device) &&
               find_field("ggml_backend_dev_backend_reg", layout.device_registry);
    }

    bool inspect_plain_buffer(const Decoys& decoys) {
        const Arguments memory{{to_word(decoys.bytes), sizeof(decoys.bytes)}};
        const auto* buffer =
            reinterpret_cast<const void*>(evaluate("ggml_backend_cpu_buffer_from_ptr", memory));
        if (buffer == nullptr || layout.buffer_type > int(std::size(FunctionTable{}.slots))) {
            return false;
        }
        layout.plain_buffer_clear = layout.get(buffer, Slot::Clear);
        layout.buffer_context = layout.buffer_type + 1;
        layout.buffer_usage = layout.buffer_type + 3;
        const Decoys::Object& decoy = decoys.other_backend;
        const char* const kGetter = "ggml_backend_buffer_get_usage";
        return Layout::field(buffer, layout.buffer_context) == to_word(decoys.bytes) &&
               (is_dropped(kGetter) || int(evaluate(kGetter, {{to_word(&decoy)}})) ==
                                           int(decoy.data()[layout.buffer_usage]));
    }

    // Two slots have no public function to probe them by, and neither touches tensor data: the plan
    // update, just before the plan compute, and the graph optimizer, just after the event wait.
    void list_unknown_slots() {
        for (int word = layout.index(Slot::BackendName); word < layout.backend_device; ++word) {
            layout.unknown_backend_slots[std::size_t(word)] =
                !is_among(word, Slot::BackendName, Slot::EventWait) &&
                word != layout.index(Slot::PlanCompute) - 1 &&
                word != layout.index(Slot::EventWait) + 1;
        }
        for (int word = 0; word < layout.buffer_type; ++word) {
            layout.unknown_buffer_slots[std::size_t(word)] =
                !is_among(word, Slot::BufferFree, Slot::Copy);
        }
    }
};

} // namespace

std::string probe_layout(Library library, Layout& layout) {
    Probe probe{library};
    run_isolated([](void* state) { static_cast<Probe*>(state)->run(); }, &probe, sizeof(probe));
    if (probe.last_function == nullptr) {
        return "this ggml's interface layout could not be probed: a helper process did not start";
    }
    if (!probe.is_understood && probe.is_dropped(probe.last_function)) {
        return library.explain_absence(probe.last_function);
    }
    if (!probe.is_understood) {
        return std::string("this ggml's interface layout is not recognised: ") +
               probe.last_function + " is missing or does not behave as expected";
    }
    probe.list_unknown_slots();
    layout = probe.layout;
    return "";
}

} // namespace hazard::ggml
