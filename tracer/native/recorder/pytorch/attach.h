// Starts following PyTorch's operators and its allocator, once it uses a GPU runtime.
#pragma once

namespace hazard::pytorch {

// Call it, without the recorder's lock, at a module's first call of a runtime function.
void attach_if_caller(const void* caller);

// For a function that has no hook. If it is cuDNN's, cuFFT's or their like, and an operator calls
// it, it is that operator's launch on the current stream, and no gap.
bool accounts_for_library_call(const char* function);

// Whether this is the thread on which PyTorch polls its collectives.
bool is_watchdog_thread();

} // namespace hazard::pytorch
