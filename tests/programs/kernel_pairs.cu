// kernel_pairs NAME [fixed]: kernels that race through their arguments, unless fixed. Under HIP it
// is built without ROCm's headers, so it declares what it needs.
#ifdef __HIP__
#define GPU(name) hip##name
#define __global__ __attribute__((global))
struct dim3 {
    unsigned x, y, z;
    dim3(unsigned count = 1) : x(count), y(1), z(1) {}
};
using Stream = struct ihipStream_t*;
using Graph = void*;
using Executable = void*;
constexpr int hipStreamCaptureModeGlobal = 0;
extern "C" {
int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, Stream = nullptr);
int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, Stream);
int hipMalloc(void**, unsigned long);
int hipMallocHost(void**, unsigned long);
int hipMemsetAsync(void*, int, unsigned long, Stream);
int hipFreeAsync(void*, Stream);
int hipMallocAsync(void**, unsigned long, Stream);
int hipStreamCreateWithFlags(Stream*, unsigned);
int hipStreamSynchronize(Stream);
int hipStreamBeginCapture(Stream, int);
int hipStreamEndCapture(Stream, Graph*);
int hipGraphInstantiateWithFlags(Executable*, Graph, unsigned long long);
int hipGraphLaunch(Executable, Stream);
int hipDeviceSynchronize();
int hipGetLastError();
}
#else
#define GPU(name) cuda##name
using Stream = cudaStream_t;
using Graph = cudaGraph_t;
using Executable = cudaGraphExec_t;
#endif

#include "kernels.h"

namespace {

constexpr unsigned long kBytes = 1024;

struct Rig {
    bool fixed;
    Stream one, two;
    float *shared, *first, *second, *pinned;

    void wait_if_fixed() const {
        if (fixed) {
            GPU(StreamSynchronize)(one);
        }
    }

    void overwrite(float* start, unsigned long bytes) const {
        wait_if_fixed();
        GPU(MemsetAsync)(start, 0, bytes, two);
    }
};

void two_writers(Rig& rig) {
    fill<<<1, 1, 0, rig.one>>>(1, rig.shared);
    rig.wait_if_fixed();
    plain<<<1, 1, 0, rig.two>>>('x', rig.shared);
}

// Two readers do not conflict, so the fixed one needs no wait.
void const_is_read(Rig& rig) {
    peek<<<1, 1, 0, rig.one>>>(rig.shared, rig.first);
    peek<<<1, 1, 0, rig.two>>>(rig.fixed ? rig.shared : rig.first, rig.second);
}

void inside_a_struct(Rig& rig) {
    run<<<1, 1, 0, rig.one>>>(1, {'x', rig.shared, 2});
    rig.overwrite(rig.shared, kBytes);
}

// The bytes ahead of the pointer are not the kernel's.
void inner_pointer(Rig& rig) {
    fill<<<1, 1, 0, rig.one>>>(1, rig.shared + 64);
    GPU(MemsetAsync)(rig.shared, 0, rig.fixed ? 256 : 257, rig.two);
}

void host_store(Rig& rig) {
    peek<<<1, 1, 0, rig.one>>>(rig.pinned, rig.first);
    rig.wait_if_fixed();
    ++rig.pinned[0];
}

void reused_block(Rig& rig) {
    void* block = nullptr;
    GPU(MallocAsync)(&block, kBytes, rig.two);
    GPU(StreamSynchronize)(rig.two);
    fill<<<1, 1, 0, rig.one>>>(1, static_cast<float*>(block));
    rig.wait_if_fixed();
    GPU(FreeAsync)(block, rig.two);
}

void captured(Rig& rig) {
    Graph graph = nullptr;
    Executable executable = nullptr;
    GPU(StreamBeginCapture)(rig.one, GPU(StreamCaptureModeGlobal));
    peek<<<1, 1, 0, rig.one>>>(rig.shared, rig.first);
    GPU(StreamEndCapture)(rig.one, &graph);
    GPU(GraphInstantiateWithFlags)(&executable, graph, 0);
    GPU(GraphLaunch)(executable, rig.one);
    rig.overwrite(rig.shared, kBytes);
}

#ifdef LARGE_PARAMETERS
void large_parameter(Rig& rig) {
    run_table<<<1, 1, 0, rig.one>>>({{}, rig.shared});
    rig.overwrite(rig.shared, kBytes);
}
#endif

struct Program {
    const char* name;
    void (*run)(Rig&);
};

#define PROGRAM(name)                                                                              \
    Program {                                                                                      \
        #name, name                                                                                \
    }
constexpr Program kPrograms[] = {
    PROGRAM(two_writers),     PROGRAM(const_is_read), PROGRAM(inside_a_struct),
    PROGRAM(inner_pointer),   PROGRAM(host_store),    PROGRAM(reused_block),
    PROGRAM(captured),
#ifdef LARGE_PARAMETERS
    PROGRAM(large_parameter),
#endif
};

} // namespace

int main(int count, char** arguments) {
    Rig rig{count > 2};
    GPU(StreamCreateWithFlags)(&rig.one, 1);
    GPU(StreamCreateWithFlags)(&rig.two, 1);
    GPU(Malloc)(reinterpret_cast<void**>(&rig.shared), kBytes);
    GPU(Malloc)(reinterpret_cast<void**>(&rig.first), kBytes);
    GPU(Malloc)(reinterpret_cast<void**>(&rig.second), kBytes);
    GPU(MallocHost)(reinterpret_cast<void**>(&rig.pinned), kBytes);
    for (const Program& program : kPrograms) {
        if (__builtin_strcmp(program.name, arguments[1]) == 0) {
            program.run(rig);
        }
    }
    GPU(DeviceSynchronize)();
    return GPU(GetLastError)();
}
