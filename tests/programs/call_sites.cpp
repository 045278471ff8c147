// call_sites NAME...: each name makes a race from a call site of its own, unless one is "fixed".
#include <cstring>
#include <string_view>

#include "bare_cuda.h"

#ifdef EDITED
// An unrelated edit, which moves all the code below.
void unrelated() {
    std::puts("one");
    std::puts("two");
}
#endif

namespace {

constexpr size_t kBytes = 64;

Stream first_stream;
Stream second_stream;
char* memory;
bool is_fixed;

void fill() {
    MUST(cudaMemsetAsync(memory, 1, kBytes, first_stream));
    if (is_fixed) {
        MUST(cudaStreamSynchronize(first_stream));
    }
}

void left() {
    MUST(cudaMemsetAsync(memory, 2, kBytes, second_stream));
}

void right() {
    MUST(cudaMemsetAsync(memory, 2, kBytes, second_stream));
}

} // namespace

void overwrite(std::string_view name) {
    if (name == "early") {
        MUST(cudaMemsetAsync(memory, 3, kBytes, first_stream));
    } else {
        fill();
    }
    if (name == "left") {
        left();
    } else if (name == "right") {
        right();
    } else if (name == "first" || name == "early") {
        MUST(cudaMemsetAsync(memory, 4, kBytes, second_stream));
    } else if (name == "second") {
        MUST(cudaMemsetAsync(memory, 5, kBytes, second_stream));
    }
    MUST(cudaDeviceSynchronize());
}

void from_afar() {
    overwrite("first");
}

int main(int count, char** arguments) {
    first_stream = new_stream();
    second_stream = new_stream();
    memory = device_memory(kBytes);
    for (int index = 1; index < count; ++index) {
        is_fixed |= std::strcmp(arguments[index], "fixed") == 0;
        if (std::strcmp(arguments[index], "afar") == 0) {
            from_afar();
        } else {
            overwrite(arguments[index]);
        }
    }
}
