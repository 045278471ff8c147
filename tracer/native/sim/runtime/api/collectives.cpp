// NCCL and RCCL within one process. An all-reduce is a kernel on its stream, and is skipped.
#include "sim/runtime/api/exports.h"

namespace hazard::standin {

struct Communicator {
    static constexpr Status kWhenUnknown = Status::InvalidValue;
};

EXPORT(Runtime, ncclCommInitAll, [](Communicator** results, int count) {
    require(results != nullptr && count > 0 && count <= state().devices);
    std::for_each_n(results, count, create<Communicator>);
})
EXPORT(Runtime, ncclCommDestroy, destroy<Communicator>)
EXPORT(Runtime, ncclGroupStart, do_nothing)
EXPORT(Runtime, ncclGroupEnd, do_nothing)
EXPORT(Runtime, ncclAllReduce, [](void*, void*, size_t, int, int, Communicator&, Stream& stream) {
    submit(stream, {WorkKind::Kernel});
})

HAZARD_EXPORT const char* ncclGetErrorString(Status status) {
    return status == Status::Success ? "no error" : "invalid argument";
}

} // namespace hazard::standin
