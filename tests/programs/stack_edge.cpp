// Calls hooked functions from the top of a stack, under a page that can only be read. A hook that
// stores to arguments that it was not given crashes here; elsewhere it would overwrite variables.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>

#include "bench.h"

// Calls `function` with the first four arguments, on the stack that ends at `top`.
extern "C" long call_on_stack(const void*, const void*, size_t, size_t, void* function, char* top);
asm(R"(
    .pushsection .text
call_on_stack:
    .cfi_startproc
    .cfi_undefined rip
    push %rbx
    mov %rsp, %rbx
    mov %r9, %rsp
    call *%r8
    mov %rbx, %rsp
    pop %rbx
    ret
    .cfi_endproc
    .popsection
)");

template <class Function>
long call_at_edge(Function* function, const void* first = nullptr, const void* second = nullptr,
                  size_t third = 0, size_t fourth = 0) {
    constexpr size_t kSize = 8 << 20;
    static char* const stack = static_cast<char*>(
        mmap(nullptr, 2 * kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(stack + kSize, kSize, PROT_READ);
    return call_on_stack(first, second, third, fourth, reinterpret_cast<void*>(function),
                         stack + kSize);
}

int main() {
    ggml_backend_load_all();
    Bench bench;
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    ggml_tensor* output = bench.place(ggml_scale(bench.context, input, 2), bench.on_device, "out");
    call_at_edge(ggml_backend_dev_count);
    call_at_edge(syscall, reinterpret_cast<void*>(SYS_getpid));
    call_at_edge(ggml_backend_tensor_set, input, bench.ordinary.data(), 0, kBytes);
    call_at_edge(ggml_backend_graph_compute_async, bench.gpu, bench.graph_of(output));
    call_at_edge(ggml_backend_synchronize, bench.gpu);
    call_at_edge(ggml_backend_tensor_get, output, bench.ordinary.data(), 0, kBytes);
    call_at_edge(ggml_backend_buffer_free, input->buffer);
    std::printf("%g\n", bench.ordinary[0]);
}
