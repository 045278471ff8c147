// How each layer's calls start and fail, the last error, and the names of errors.
#include <cctype>
#include <string>

#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

struct Description {
    const char* name;
    const char* text;
};

Description describe(Status status) {
    switch (status) {
    case Status::Success:
        return {PREFIX "Success", "no error"};
#define DESCRIBE(name, number, text)                                                               \
    case Status::name:                                                                             \
        return {PREFIX "Error" #name, text};
        HAZARD_STATUSES(DESCRIBE)
#undef DESCRIBE
    }
    return {PREFIX "ErrorUnknown", "unknown error"};
}

// cudaErrorInvalidValue is the driver's CUDA_ERROR_INVALID_VALUE.
void get_driver_error_name(Status status, const char*& result) {
    std::string name;
    for (const char letter : std::string_view(describe(status).name)) {
        name += std::isupper(letter) ? "_" : "";
        name += static_cast<char>(std::toupper(letter));
    }
    static auto& names = *new std::set<std::string>;
    const bool is_renamed = status == Status::InvalidResourceHandle;
    result = is_renamed ? "CUDA_ERROR_INVALID_HANDLE" : names.insert(name).first->c_str();
}

} // namespace

void prepare(Layer layer) {
    if (layer == Layer::Driver || layer == Layer::EarlyDriver) {
        return require(state().started || layer == Layer::EarlyDriver, Status::NotInitialized);
    }
    state().started = true;
    if (layer == Layer::RuntimeQuery) {
        return;
    }
    if (Context* context = top_context()) {
        context->held_by_runtime |= context->primary;
    } else {
        use_primary_context(this_thread.device);
    }
}

Status report(Layer layer, Status failure) {
    constexpr Status kBlasNotInitialized{1};
    if (layer == Layer::Blas) {
        return kBlasNotInitialized;
    }
    if (layer == Layer::Runtime || layer == Layer::RuntimeQuery) {
        return this_thread.last_error = failure;
    }
    // The driver has no numbers for some of the runtime's errors.
    switch (failure) {
    case Status::InvalidConfiguration:
    case Status::InvalidPitchValue:
    case Status::InvalidMemcpyDirection:
        return Status::InvalidValue;
    case Status::InvalidDeviceFunction:
        return Status::InvalidResourceHandle;
    default:
        return failure;
    }
}

HAZARD_EXPORT Status NAME(GetLastError)() {
    return std::exchange(this_thread.last_error, Status::Success);
}

HAZARD_EXPORT Status NAME(PeekAtLastError)() {
    return this_thread.last_error;
}

HAZARD_EXPORT const char* NAME(GetErrorName)(Status status) {
    return describe(status).name;
}

HAZARD_EXPORT const char* NAME(GetErrorString)(Status status) {
    return describe(status).text;
}

HIP_CALL(DrvGetErrorName, [](Status status, const char*& name) { name = describe(status).name; })
HIP_CALL(DrvGetErrorString, [](Status status, const char*& text) { text = describe(status).text; })
EARLY_CU_CALL(GetErrorName, get_driver_error_name)
EARLY_CU_CALL(GetErrorString, like::hipDrvGetErrorString)

// It logs nothing, so the callback is never called.
EARLY_CU_CALL(LogsRegisterCallback,
              [](void* callback, void*, void** handle) { put_if_wanted(handle, callback); })
EARLY_CU_CALL(LogsUnregisterCallback, do_nothing)

} // namespace hazard::standin
