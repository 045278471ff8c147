// The ggml functions that the recorder interposes, or in a static ggml, detours.
//
// Work is recorded in the interface tables, which every call reaches however it was linked. These
// hooks are there to find the objects: when they are made, or else before their first public use.
#include "common/symbols.h"
#include "recorder/ggml/hooks.h"
#include "recorder/ggml/thunks.h"

namespace hazard {
namespace {

template <std::size_t... Positions>
[[gnu::always_inline]] inline Word uses_backend(const Arguments& arguments, AnyFunction original) {
    (adopt_backend(arguments.pointer<ggml::Backend>(Positions)), ...);
    return arguments.forward(original);
}

template <std::size_t... Positions>
[[gnu::always_inline]] inline Word uses_tensor(const Arguments& arguments, AnyFunction original) {
    for (const ggml::Tensor* tensor : {arguments.pointer<ggml::Tensor>(Positions)...}) {
        adopt_buffer(tensor != nullptr ? tensor->storage() : nullptr);
    }
    return arguments.forward(original);
}

Word uses_device(const Arguments& arguments, AnyFunction original) {
    adopt_device(arguments.pointer<ggml::Device>(0));
    return arguments.forward(original);
}

Word makes_backend(const Arguments& arguments, AnyFunction original) {
    const Word backend = arguments.forward(original);
    adopt_backend(reinterpret_cast<ggml::Backend*>(backend));
    return backend;
}

Word makes_scheduler(const Arguments& arguments, AnyFunction original) {
    ggml::Backend* const* backends = arguments.pointer<ggml::Backend*>(0);
    const auto count = static_cast<int>(arguments.words[2]);
    for (int index = 0; backends != nullptr && index < count; ++index) {
        adopt_backend(backends[index]);
    }
    return arguments.forward(original);
}

Word makes_buffer(const Arguments& arguments, AnyFunction original) {
    const Word buffer = arguments.forward(original);
    review_buffer(reinterpret_cast<ggml::Buffer*>(buffer));
    return buffer;
}

Word imports_buffer(const Arguments& arguments, AnyFunction original) {
    const Word buffer = makes_buffer(arguments, original);
    with_recorder([&](Recorder& recorder) {
        recorder.buffers.mark_imported(reinterpret_cast<ggml::Buffer*>(buffer),
                                       arguments.pointer<char>(1));
    });
    return buffer;
}

Word changes_buffer(const Arguments& arguments, AnyFunction original) {
    const Word result = arguments.forward(original);
    review_buffer(arguments.pointer<ggml::Buffer>(0));
    return result;
}

Word uses_buffer(const Arguments& arguments, AnyFunction original) {
    review_buffer(arguments.pointer<ggml::Buffer>(0));
    return arguments.forward(original);
}

template <SlotHook hook>
[[gnu::noinline]] Word dispatch(ExportedHook& exported, const Arguments& arguments,
                                const void* caller) {
    const AnyFunction original = exported.resolve(caller);
    if (original == nullptr) {
        return 0;
    }
    return exported.can_record(caller, original) ? hook(arguments, original)
                                                 : arguments.forward(original);
}

// As there is one static ggml, a function of it stands for all.
bool can_record_static() {
    static ExportedHook all("");
    static const Word anchor = hazard_static_ggml.load()->find("ggml_nbytes").start;
    return all.can_record(nullptr, reinterpret_cast<AnyFunction>(anchor));
}

template <SlotHook hook>
[[gnu::noinline]] Word enter_static(const Arguments& arguments, AnyFunction original) {
    return can_record_static() ? hook(arguments, original) : arguments.forward(original);
}

// This one takes a table by value, so it cannot be forwarded as words.
AnyFunction static_buffer_init = nullptr;

ggml::Buffer* init_static_buffer(ggml::BufferType* type, ggml::FunctionTable table, void* context,
                                 std::size_t size) {
    ggml::Buffer* buffer = reinterpret_cast<ggml::BufferInit*>(to_word(static_buffer_init))(
        type, table, context, size);
    if (can_record_static()) {
        review_buffer(buffer);
    }
    return buffer;
}

} // namespace

std::vector<Detour> ggml_detours() {
    return {
#define HOOK(symbol, ...) HAZARD_DETOUR(symbol, enter_static<__VA_ARGS__>),
#include "recorder/ggml/exports.def"
#undef HOOK
        {"ggml_backend_buffer_init", reinterpret_cast<AnyFunction>(to_word(init_static_buffer)),
         &static_buffer_init}};
}

#define HOOK(symbol, ...)                                                                          \
    HAZARD_EXPORT Word symbol(HAZARD_ANY_PARAMETERS) {                                             \
        static ExportedHook exported(#symbol);                                                     \
        return dispatch<__VA_ARGS__>(exported, HAZARD_ANY_ARGUMENTS, __builtin_return_address(0)); \
    }

#include "recorder/ggml/exports.def"
// In some releases this calls nothing, so it can take no detour. A buffer's next use shows its
// usage.
HOOK(ggml_backend_buffer_set_usage, changes_buffer)
#undef HOOK

HAZARD_EXPORT ggml::Buffer* ggml_backend_buffer_init(ggml::BufferType* type,
                                                     ggml::FunctionTable table, void* context,
                                                     std::size_t size) {
    static ExportedHook exported("ggml_backend_buffer_init");
    const void* caller = __builtin_return_address(0);
    const AnyFunction original = exported.resolve(caller);
    if (original == nullptr) {
        return nullptr;
    }
    ggml::Buffer* buffer =
        reinterpret_cast<ggml::BufferInit*>(to_word(original))(type, table, context, size);
    if (exported.can_record(caller, original)) {
        review_buffer(buffer);
    }
    return buffer;
}

} // namespace hazard
