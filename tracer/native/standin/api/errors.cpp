// The last error, and the names of errors.
#include "standin/api/api.h"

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

#ifndef HAZARD_HIP
DEFINE(cuGetErrorName, (Status status, const char** name), { at(name) = describe(status).name; })
DEFINE(cuGetErrorString, (Status status, const char** text), { at(text) = describe(status).text; })
#endif

} // namespace hazard::standin
