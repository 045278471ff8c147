// Puts ggml's objects under observation, and records the calls made on them.
#pragma once

#include "recorder/core/entry.h"
#include "recorder/ggml/call_scope.h"

namespace hazard {

// The hooks on a static ggml's functions.
std::vector<Detour> ggml_detours();

// Hooks a static ggml in the modules that have been loaded since the last call.
void hook_static_ggml() noexcept;

// Each patches an object's interface table, and returns at once if that has been done.
void adopt_backend(ggml::Backend* backend);
void adopt_device(ggml::Device* device);
void adopt_buffer(ggml::Buffer* buffer);

// Adopts a buffer if need be, and takes note of its type and usage, which may have changed.
void review_buffer(ggml::Buffer* buffer);

// The same, under the lock. Null for a buffer that holds no memory of its own.
TrackedBuffer* track_buffer(Recorder& recorder, ggml::Buffer* buffer);

// Frees are seen at the exported function: backends tell their buffers by the free slot.
Word free_buffer(const Arguments& arguments, AnyFunction original);

// For a free that ggml made without its exported function, and that has released the memory.
void record_deleted_buffer(ggml::Buffer* buffer);

// Returns a hook in place of a backend's all-reduce procedures.
Word find_procedure(const Arguments& arguments, AnyFunction original);

// Makes a call to a slot that touches memory, and records it.
Word record_work(Operation operation, Form form, const Arguments& arguments, AnyFunction original);

// The hook on such a slot.
template <Operation operation, Form form = Form::Single>
Word on_work(const Arguments& arguments, AnyFunction original) {
    return record_work(operation, form, arguments, original);
}

} // namespace hazard
