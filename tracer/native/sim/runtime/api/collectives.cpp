// NCCL and RCCL within one process. An all-reduce is a kernel on its stream, and is skipped.
#include "sim/runtime/api/api.h"

namespace hazard::standin {
namespace {

struct Communicator {};

Handles<Communicator>& communicators() {
    static auto* const all = new Handles<Communicator>(Status::InvalidValue);
    return *all;
}

} // namespace

DEFINE(ncclCommInitAll, (Handle * results, int count), {
    require(results != nullptr && count > 0 && count <= runtime.devices);
    for (int index = 0; index < count; ++index) {
        results[index] = communicators().add({});
    }
})

DEFINE(ncclCommDestroy, (Handle communicator), { communicators().remove(communicator); })
DEFINE(ncclGroupStart, (), {})
DEFINE(ncclGroupEnd, (), {})

DEFINE(ncclAllReduce,
       (const void*, void*, std::size_t, int, int, Handle communicator, Handle stream), {
           communicators().share(communicator);
           runtime.streams.submit(runtime.stream(stream), {WorkKind::Kernel});
       })

HAZARD_EXPORT const char* ncclGetErrorString(Status status) {
    return status == Status::Success ? "no error" : "invalid argument";
}

} // namespace hazard::standin
