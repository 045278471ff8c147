// pairs NAME [fixed]: races that only a kernel's code tells from their correct twins.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr int kCount = 1024;
constexpr int kHalf = kCount / 2;
constexpr int kWarp = 32;
constexpr size_t kBytes = kCount * sizeof(int);

struct Ends {
    int* from;
    int* to;
};

__constant__ int weights[kWarp];
__device__ int totals[kWarp];

namespace {
__device__ int hidden[kWarp];
}

__global__ void put(int* to, int count, long value) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) {
        to[index] = static_cast<int>(value >> threadIdx.x % 33);
    }
}

// Its source is not declared const.
__global__ void relay(int* from, int* to) {
    to[threadIdx.x] = from[threadIdx.x];
}

__global__ void relay_const(const int* from, int* to) {
    to[threadIdx.x] = from[threadIdx.x];
}

__global__ void relay_by_table(const Ends* ends) {
    ends->to[threadIdx.x] = ends->from[threadIdx.x];
}

__global__ void gather(const int* table, const int* indices, int* to) {
    to[threadIdx.x] = table[indices[threadIdx.x]];
}

__global__ void count_up(int* counter) {
    atomicAdd(counter, 1);
}

__global__ void weigh(int* to) {
    to[threadIdx.x] = weights[threadIdx.x];
}

__global__ void reset_totals() {
    totals[threadIdx.x] = 0;
}

__global__ void reset_hidden() {
    hidden[threadIdx.x] = 0;
}

#define MUST(call)                                                                                 \
    if ((call) != cudaSuccess) {                                                                   \
        std::fprintf(stderr, "failed: %s\n", #call);                                               \
        std::exit(9);                                                                              \
    }

cudaStream_t new_stream() {
    cudaStream_t stream = nullptr;
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

int* device_memory(size_t size = kBytes) {
    int* memory = nullptr;
    MUST(cudaMalloc(&memory, size));
    return memory;
}

int* pinned_memory(size_t size = kWarp * sizeof(int)) {
    int* memory = nullptr;
    MUST(cudaMallocHost(&memory, size));
    return memory;
}

struct Rig {
    bool fixed;
    cudaStream_t one = new_stream(), two = new_stream();
    int *shared = device_memory(), *first = device_memory(), *second = device_memory();

    void wait_if_fixed() const {
        if (fixed) {
            MUST(cudaStreamSynchronize(one));
        }
    }

    void put_on(cudaStream_t stream, int* start, int count, long value = 1) const {
        put<<<kCount / 256, 256, 0, stream>>>(start, count, value);
    }

    void overwrite_shared() const {
        wait_if_fixed();
        MUST(cudaMemsetAsync(shared, 0, kBytes, two));
    }

    template <class Variable> void copy_to(Variable& variable, cudaStream_t stream) const {
        MUST(cudaMemcpyToSymbolAsync(variable, second, sizeof(variable), 0,
                                     cudaMemcpyDeviceToDevice, stream));
    }

    template <class Work> cudaGraphExec_t capture(Work work) const {
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t executable = nullptr;
        MUST(cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal));
        work();
        MUST(cudaStreamEndCapture(one, &graph));
        MUST(cudaGraphInstantiateWithFlags(&executable, graph, 0));
        return executable;
    }
};

void order(cudaStream_t earlier, cudaStream_t later) {
    cudaEvent_t event = nullptr;
    MUST(cudaEventCreate(&event));
    MUST(cudaEventRecord(event, earlier));
    MUST(cudaStreamWaitEvent(later, event));
}

// The host waits for its download, but that is on another stream than the kernel.
void read_back(Rig& rig) {
    static int result[kCount];
    rig.put_on(rig.one, rig.shared, kWarp);
    rig.wait_if_fixed();
    MUST(cudaMemcpyAsync(result, rig.shared, kBytes, cudaMemcpyDefault, cudaStreamPerThread));
    MUST(cudaStreamSynchronize(cudaStreamPerThread));
}

// An allocator hands out a block of its segment while another stream reads it, or the one before.
void recycled_block(Rig& rig) {
    int* block = rig.shared + kHalf;
    rig.put_on(rig.one, block, kWarp);
    order(rig.one, rig.two);
    relay<<<1, kWarp, 0, rig.two>>>(block, rig.first);
    rig.put_on(rig.one, rig.fixed ? block - kWarp : block, kWarp);
}

void recycled_through_a_table(Rig& rig) {
    const Ends ends{rig.shared, rig.first};
    MUST(cudaMemcpyAsync(rig.second, &ends, sizeof(ends), cudaMemcpyDefault, rig.one));
    relay_by_table<<<1, kWarp, 0, rig.one>>>(reinterpret_cast<Ends*>(rig.second));
    rig.overwrite_shared();
}

void halves(Rig& rig) {
    rig.put_on(rig.one, rig.shared, rig.fixed ? kHalf : kHalf + 1);
    rig.put_on(rig.two, rig.shared + kHalf, kHalf);
}

void past_the_end(Rig& rig) {
    rig.put_on(rig.one, rig.shared + kHalf, rig.fixed ? kHalf : kHalf + 1);
}

void readers_without_const(Rig& rig) {
    relay<<<1, kWarp, 0, rig.one>>>(rig.shared, rig.first);
    relay<<<1, kWarp, 0, rig.two>>>(rig.fixed ? rig.shared : rig.first, rig.second);
}

void gathered(Rig& rig) {
    gather<<<1, kWarp, 0, rig.one>>>(rig.shared, rig.first, rig.second);
    rig.overwrite_shared();
}

void atomics(Rig& rig) {
    count_up<<<1, kWarp, 0, rig.one>>>(rig.shared);
    count_up<<<1, kWarp, 0, rig.two>>>(rig.shared);
    if (!rig.fixed) {
        rig.overwrite_shared();
    }
}

// The second kernel may count on the first's sum, so the wait is not needless.
void ordered_atomics(Rig& rig) {
    count_up<<<1, kWarp, 0, rig.one>>>(rig.shared);
    order(rig.one, rig.two);
    count_up<<<1, kWarp, 0, rig.two>>>(rig.shared);
}

void captured_halves(Rig& rig) {
    const cudaGraphExec_t graph = rig.capture([&] {
        order(rig.one, rig.two);
        halves(rig);
        order(rig.two, rig.one);
    });
    MUST(cudaGraphLaunch(graph, rig.one));
}

// Both streams keep their weights in the same variable.
void constant_weights(Rig& rig) {
    rig.copy_to(weights, rig.one);
    weigh<<<1, kWarp, 0, rig.one>>>(rig.first);
    rig.wait_if_fixed();
    rig.copy_to(weights, rig.two);
}

void variable_of_a_kernel_first(Rig& rig) {
    reset_totals<<<1, kWarp, 0, rig.one>>>();
    rig.wait_if_fixed();
    rig.copy_to(totals, rig.two);
}

void variable_of_kernels_only(Rig& rig) {
    reset_totals<<<1, kWarp, 0, rig.one>>>();
    rig.wait_if_fixed();
    reset_totals<<<1, kWarp, 0, rig.two>>>();
}

void variable_without_linkage(Rig& rig) {
    reset_hidden<<<1, kWarp, 0, rig.one>>>();
    rig.wait_if_fixed();
    rig.copy_to(hidden, rig.two);
}

void variable_as_an_argument(Rig& rig) {
    int* address = nullptr;
    reset_totals<<<1, kWarp / 2, 0, rig.one>>>();
    MUST(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), totals));
    rig.put_on(rig.two, rig.fixed ? address + kWarp / 2 : address, kWarp / 2);
}

void variable_on_two_devices(Rig& rig) {
    reset_totals<<<1, kWarp, 0, rig.one>>>();
    MUST(cudaSetDevice(rig.fixed ? 1 : 0));
    const Rig other{rig.fixed};
    other.copy_to(totals, other.one);
    reset_totals<<<1, kWarp, 0, other.one>>>();
    MUST(cudaDeviceSynchronize());
    MUST(cudaSetDevice(0));
}

void captured_variable(Rig& rig) {
    const cudaGraphExec_t graph = rig.capture([&] { reset_totals<<<1, kWarp, 0, rig.one>>>(); });
    MUST(cudaGraphLaunch(graph, rig.one));
    rig.wait_if_fixed();
    rig.copy_to(totals, rig.two);
}

void pinned_const_input(Rig& rig) {
    int* input = pinned_memory();
    relay_const<<<1, kWarp, 0, rig.one>>>(input, rig.first);
    rig.wait_if_fixed();
    ++*input;
}

void store_under_a_reader(Rig& rig, volatile int* input) {
    relay<<<1, kWarp, 0, rig.one>>>(const_cast<int*>(input), rig.first);
    const int harmless = input[1];
    rig.wait_if_fixed();
    input[0] = harmless + 1;
}

void pinned_input(Rig& rig) {
    store_under_a_reader(rig, pinned_memory());
}

void managed_input(Rig& rig) {
    int* input = nullptr;
    MUST(cudaMallocManaged(&input, kWarp * sizeof(int)));
    store_under_a_reader(rig, input);
}

void pinned_output(Rig& rig) {
    volatile int* output = pinned_memory();
    relay<<<1, kWarp, 0, rig.one>>>(rig.first, const_cast<int*>(output));
    rig.wait_if_fixed();
    std::printf("%d\n", output[0]);
}

// The kernel writes only the first half, but might have written what the upload reads.
void pinned_beside_an_upload(Rig& rig) {
    int* memory = pinned_memory(kBytes);
    MUST(cudaMemcpyAsync(rig.first, memory + kHalf, kBytes / 2, cudaMemcpyDefault, rig.one));
    rig.put_on(rig.two, memory, kHalf);
    rig.wait_if_fixed();
    ++memory[kHalf];
}

// The first launch is before the fork, and the race in the child.
void forked(Rig& rig) {
    Rig ordered{true};
    variable_of_a_kernel_first(ordered);
    MUST(cudaDeviceSynchronize());
    if (fork() == 0) {
        variable_of_a_kernel_first(rig);
    } else {
        wait(nullptr);
    }
}

// The segment that is open has room for the rest, but no new file may hold anything.
void file_size_limit(Rig& rig) {
    const rlimit limit{100, RLIM_INFINITY};
    setrlimit(RLIMIT_FSIZE, &limit);
    read_back(rig);
}

// Each step has another scalar. The race is between a launch before them all and one after.
void long_loop(Rig& rig) {
    constexpr long kSecret = 0x5345435245540000;
    reset_totals<<<1, kWarp, 0, rig.one>>>();
    for (int step = 0; step < 1000; ++step) {
        rig.put_on(rig.two, rig.shared, kHalf, kSecret + step);
        MUST(cudaStreamSynchronize(rig.two));
    }
    rig.wait_if_fixed();
    reset_totals<<<1, kWarp, 0, rig.two>>>();
}

// A window moves towards the half that another stream writes. Its last step is one too many.
void moving_window(Rig& rig) {
    rig.put_on(rig.one, rig.shared + kHalf, kHalf);
    for (int start = 0; start < (rig.fixed ? kHalf : kHalf + 1); ++start) {
        rig.put_on(rig.two, rig.shared + start, 1, start);
        MUST(cudaStreamSynchronize(rig.two));
    }
}

// No two steps are alike, so nothing folds. Halfway through, it waits for its input to end.
void irregular(Rig& rig) {
    constexpr int kSteps = 6000;
    rig.copy_to(weights, rig.one);
    reset_totals<<<1, kWarp, 0, rig.one>>>();
    for (int step = 0; step < kSteps; ++step) {
        MUST(cudaMemsetAsync(rig.first, 0, 1 + std::rand() % kBytes, rig.two));
        rig.put_on(rig.two, rig.shared, kHalf, step);
        MUST(cudaStreamSynchronize(rig.two));
        if (step == kSteps / 2) {
            std::getchar();
        }
    }
    rig.wait_if_fixed();
    reset_totals<<<1, kWarp, 0, rig.two>>>();
    weigh<<<1, kWarp, 0, rig.two>>>(rig.first);
}

struct Program {
    const char* name;
    void (*run)(Rig&);
};

#define PROGRAM(name) {#name, name}
constexpr Program kPrograms[] = {
    PROGRAM(read_back),
    PROGRAM(recycled_block),
    PROGRAM(recycled_through_a_table),
    PROGRAM(halves),
    PROGRAM(past_the_end),
    PROGRAM(readers_without_const),
    PROGRAM(gathered),
    PROGRAM(atomics),
    PROGRAM(ordered_atomics),
    PROGRAM(captured_halves),
    PROGRAM(constant_weights),
    PROGRAM(variable_of_a_kernel_first),
    PROGRAM(variable_of_kernels_only),
    PROGRAM(variable_without_linkage),
    PROGRAM(variable_as_an_argument),
    PROGRAM(variable_on_two_devices),
    PROGRAM(captured_variable),
    PROGRAM(pinned_const_input),
    PROGRAM(pinned_input),
    PROGRAM(managed_input),
    PROGRAM(pinned_output),
    PROGRAM(pinned_beside_an_upload),
    PROGRAM(forked),
    PROGRAM(file_size_limit),
    PROGRAM(long_loop),
    PROGRAM(moving_window),
    PROGRAM(irregular),
};

int main(int count, char** arguments) {
    Rig rig{count > 2};
    for (const Program& program : kPrograms) {
        if (std::strcmp(program.name, arguments[1]) == 0) {
            program.run(rig);
            MUST(cudaDeviceSynchronize());
            return cudaGetLastError();
        }
    }
    return 2;
}
