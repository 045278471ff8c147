// The last error, and the names of errors.
#include <cctype>
#include <string>

#include "sim/runtime/api/api.h"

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

} // namespace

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

#ifdef HAZARD_HIP
CALL(DrvGetErrorName, (Status status, const char** name), { at(name) = describe(status).name; })
CALL(DrvGetErrorString, (Status status, const char** text), { at(text) = describe(status).text; })
#else
namespace {

// cudaErrorInvalidValue is the driver's CUDA_ERROR_INVALID_VALUE. The caller holds the lock.
const char* driver_name(Status status) {
    if (status == Status::InvalidResourceHandle) {
        return "CUDA_ERROR_INVALID_HANDLE";
    }
    std::string name;
    for (const char letter : std::string_view(describe(status).name)) {
        name += std::isupper(letter) ? "_" : "";
        name += static_cast<char>(std::toupper(letter));
    }
    static auto* const names = new std::set<std::string>;
    return names->insert(name).first->c_str();
}

} // namespace

EARLY_CU_CALL(GetErrorName, (Status status, const char** name), { at(name) = driver_name(status); })
EARLY_CU_CALL(GetErrorString, (Status status, const char** text),
              { at(text) = describe(status).text; })

// It logs nothing, so the callback is never called.
EARLY_CU_CALL(LogsRegisterCallback, (void* callback, void*, void** handle),
              { put_if_wanted(handle, callback); })
EARLY_CU_CALL(LogsUnregisterCallback, (), {})
#endif

} // namespace hazard::standin
