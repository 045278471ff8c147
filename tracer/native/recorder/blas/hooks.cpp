#include "recorder/blas/hooks.h"

#include "recorder/runtime/launches.h"

namespace hazard::runtime {

void create_blas(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.streams.bind_blas(call.result(0), call.legacy_stream(recorder));
    });
}

void destroy_blas(RuntimeCall& call) {
    with_recorder([&](Recorder& recorder) { recorder.streams.unbind_blas(call.words[0]); });
    call.forward();
}

void set_blas_stream(RuntimeCall& call) {
    call.forward_then([&](Recorder& recorder) {
        recorder.streams.bind_blas(call.words[0], call.stream(recorder, call.words[1]));
    });
    forget_handles();
}

void launch_blas(RuntimeCall& call) {
    launch_on(call, call.words[0], [&](Recorder& recorder) -> Queue& {
        return recorder.streams.of_blas(call.function, call.words[0]);
    });
}

} // namespace hazard::runtime
