// Starts following PyTorch's operators and its allocator, once it uses a GPU runtime.
#pragma once

namespace hazard::pytorch {

// Call it, without the recorder's lock, at a module's first call of a runtime function.
void attach_if_caller(const void* caller);

} // namespace hazard::pytorch
