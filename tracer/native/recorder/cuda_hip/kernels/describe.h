// Finds out where a kernel has its parameters: from the driver, else from its image.
#pragma once

#include "recorder/cuda_hip/function.h"
#include "recorder/cuda_hip/kernels/table.h"

namespace hazard::kernels {

// Whether the driver can be asked, so that no image need be read.
bool driver_knows_layouts(Layer layer);

// Whether what was found out about a handle holds, with no need to ask the driver.
inline bool handles_are_followed(const RuntimeFunction& launcher) {
    return launcher.api != Api::Driver;
}

// Null only if nothing is being recorded. `runtime` is an address in the launcher's library. Call
// it outside the recorder's lock.
std::shared_ptr<const Description> describe(const RuntimeFunction& launcher, Word handle,
                                            const void* runtime);

} // namespace hazard::kernels
