// pairs NAME [fixed]: runs a racy or a fixed program, and prints whether its result is right.
// pairs call-times: see call_times.h.
//
// A racy program may get a wrong result, but must never fault a real GPU.
#include <map>
#include <string>
#include <vector>

#include "blas.h"
#include "call_times.h"
#include "last_words.h"
#include "rig.h"

namespace gpu {

// What device memory holds in the end, if all took place in program order.
struct Expected {
    const float* memory;
    float value;
    std::size_t count = kCount;
};

Expected staging(const Rig& rig) {
    rig.hold();
    copy(rig.x, rig.pinned, rig.one);
    launch_add(rig.x, rig.y, 2, rig.one);
    rig.wait_if_fixed();
    rig.store(7);
    return {rig.y, 3};
}

Expected two_streams(const Rig& rig) {
    rig.hold();
    launch_fill(rig.x, 3, rig.one);
    rig.order_if_fixed();
    launch_add(rig.x, rig.y, 1, rig.two);
    return {rig.y, 4};
}

Expected kernel_reads_pinned(const Rig& rig) {
    rig.hold();
    launch_add(rig.pinned, rig.y, 4, rig.one);
    rig.wait_if_fixed();
    rig.store(7);
    return {rig.y, 5};
}

Expected graph_replay(const Rig& rig) {
    begin_capture(rig.one);
    launch_add(rig.x, rig.y, 6, rig.one);
    const Executable graph = end_capture(rig.one);
    rig.hold();
    launch(graph, rig.one);
    rig.order_if_fixed();
    copy(rig.x, rig.pinned, rig.two);
    return {rig.y, 6};
}

Expected early_read(const Rig& rig) {
    rig.hold();
    launch_fill(rig.x, 8, rig.one);
    copy(rig.pinned, rig.x, rig.one);
    rig.wait_if_fixed();
    launch_fill(rig.y, rig.pinned[kCount / 2], rig.two);
    return {rig.y, 8};
}

// The block is small, so the heap keeps its pages.
Expected batch_copy(const Rig& rig) {
    const std::vector<float> source(kSmallCount, 9);
    copy_as_batch(rig.x, source.data(), rig.one);
    rig.wait_if_fixed();
    return {rig.x, 9, kSmallCount};
}

Expected symbol_copy(const Rig& rig) {
    const float* address = table_address();
    rig.hold();
    copy_to_table(rig.pinned, rig.one);
    rig.order_if_fixed();
    copy(rig.y, address, rig.two, kSmallCount);
    return {rig.y, 1, kSmallCount};
}

// The kernel is given the memory that goes, and has no rounds in which to touch it.
Expected graph_freed(const Rig& rig) {
    float* temporary = device_memory();
    begin_capture(rig.one);
    launch_spin(temporary, 0, rig.one);
    launch_fill(rig.y, 10, rig.one);
    const Executable graph = end_capture(rig.one);
    if (!rig.fixed) {
        free_device_memory(temporary);
    }
    launch(graph, rig.one);
    return {rig.y, 10};
}

Expected blas_product(const Rig& rig) {
    const Blas blas;
    rig.hold();
    copy(rig.x, rig.pinned, rig.one);
    blas.square(rig.x, rig.y, rig.fixed ? rig.one : rig.two);
    return {rig.y, Blas::kSide, Blas::kSide * Blas::kSide};
}

void print_result(const Rig& rig, const Expected& expected) {
    std::vector<float> values(expected.count);
    wait_for_device();
    copy(values.data(), expected.memory, rig.one, values.size());
    wait_for(rig.one);
    for (std::size_t index = 0; index < values.size(); ++index) {
        if (values[index] != expected.value) {
            std::printf("wrong: float %zu is %g, not %g\n", index, values[index], expected.value);
            return;
        }
    }
    std::puts("right");
}

} // namespace gpu

int main(int count, char** arguments) {
    using namespace gpu;
    const std::map<std::string, Expected (*)(const Rig&)> pairs = {
        {"staging", staging},
        {"two_streams", two_streams},
        {"kernel_reads_pinned", kernel_reads_pinned},
        {"graph_replay", graph_replay},
        {"early_read", early_read},
        {"batch_copy", batch_copy},
        {"symbol_copy", symbol_copy},
        {"graph_freed", graph_freed},
        {"blas_product", blas_product},
    };
    print_stack_at_death();
    start();
    const Rig rig(count > 2 && arguments[2] == std::string("fixed"));
    if (arguments[1] == std::string("call-times")) {
        print_call_times(rig);
    } else {
        print_result(rig, pairs.at(arguments[1])(rig));
    }
}
