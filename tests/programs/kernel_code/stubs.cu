// stubs [fixed]: launches kernels with each kind of name under a memset, from functions of its own.
extern "C" __global__ void unmangled(int* to) {
    *to = 1;
}

static __global__ void file_local(int* to) {
    *to = 1;
}

template <class Value, int kPlace> __global__ void generic(Value* to) {
    to[kPlace] = 1;
}

template <class Body> __global__ void apply(Body body) {
    body();
}

namespace outer::inner {
__global__ void nested(int* to) {
    *to = 1;
}

template <class Value> __global__ void nested_generic(Value* to) {
    *to = 1;
}
} // namespace outer::inner

namespace {
__global__ void anonymous(int* to) {
    *to = 1;
}
} // namespace

#define LAUNCHER(name, ...)                                                                        \
    [[gnu::noinline]] void name(int* to, cudaStream_t stream) {                                    \
        __VA_ARGS__;                                                                               \
        cudaGetLastError();                                                                        \
    }

LAUNCHER(launch_unmangled, unmangled<<<1, 1, 0, stream>>>(to))
LAUNCHER(launch_file_local, file_local<<<1, 1, 0, stream>>>(to))
LAUNCHER(launch_generic, generic<int, 0><<<1, 1, 0, stream>>>(to))
LAUNCHER(launch_nested, outer::inner::nested<<<1, 1, 0, stream>>>(to))
LAUNCHER(launch_nested_generic, outer::inner::nested_generic<<<1, 1, 0, stream>>>(to))
LAUNCHER(launch_anonymous, anonymous<<<1, 1, 0, stream>>>(to))
LAUNCHER(launch_lambda, apply<<<1, 1, 0, stream>>>([to] __device__ { *to = 1; }))

int main(int count, char**) {
    int* to = nullptr;
    cudaStream_t streams[2];
    cudaMalloc(&to, sizeof(int));
    for (cudaStream_t& stream : streams) {
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    }
    cudaMemsetAsync(to, 0, sizeof(int), streams[0]);
    if (count > 1) {
        cudaStreamSynchronize(streams[0]);
    }
    launch_unmangled(to, streams[1]);
    launch_file_local(to, streams[1]);
    launch_generic(to, streams[1]);
    launch_nested(to, streams[1]);
    launch_nested_generic(to, streams[1]);
    launch_anonymous(to, streams[1]);
    launch_lambda(to, streams[1]);
    return cudaDeviceSynchronize();
}
