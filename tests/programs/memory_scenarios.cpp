// memory_scenarios NAME [fixed]: races that turn on exactly which bytes are touched, or on what a
// backend's transfers and frees wait for.
#include <link.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <thread>

#include "bench.h"

namespace {

constexpr int kSide = 8;
constexpr size_t kRowBytes = kSide * sizeof(float);

bool fixed = false;

ggml_tensor* square(Bench& bench, const char* name) {
    return bench.place(ggml_new_tensor_2d(bench.context, GGML_TYPE_F32, kSide, kSide),
                       bench.on_device, name);
}

ggml_tensor* as_view(ggml_tensor* tensor) {
    ggml_backend_view_init(tensor);
    return tensor;
}

void set_bytes(Bench& bench, ggml_tensor* tensor, size_t offset, size_t size) {
    ggml_backend_tensor_set(tensor, bench.ordinary.data(), offset, size);
}

void launch_on(Bench& bench, ggml_tensor* view) {
    ggml_tensor* packed = bench.place(ggml_cont(bench.context, view), bench.on_device, "packed");
    ggml_backend_graph_compute_async(bench.gpu, bench.graph_of(packed));
}

// The graph reads the first three columns. Fixed, the host sets the rest of one row.
void strided_view(Bench& bench) {
    ggml_tensor* cache = square(bench, "cache");
    ggml_tensor* columns = as_view(ggml_view_2d(bench.context, cache, 3, kSide, kRowBytes, 0));
    launch_on(bench, as_view(ggml_transpose(bench.context, columns)));
    set_bytes(bench, cache, 4 * kRowBytes + (fixed ? 12 : 8), 20);
}

// It reads the first three columns of rows 0, 1, 4 and 5.
void view_with_two_strides(Bench& bench) {
    ggml_tensor* cache = square(bench, "cache");
    launch_on(bench,
              as_view(ggml_view_3d(bench.context, cache, 3, 2, 2, kRowBytes, 4 * kRowBytes, 0)));
    set_bytes(bench, cache, (fixed ? 2 : 3) * kRowBytes, 2 * kRowBytes);
}

ggml_tensor* indices_of(Bench& bench, ggml_backend_buffer_type_t type, std::vector<int64_t> rows) {
    ggml_tensor* indices = bench.place(
        ggml_new_tensor_1d(bench.context, GGML_TYPE_I64, static_cast<int64_t>(rows.size())), type,
        "indices");
    ggml_backend_tensor_set(indices, rows.data(), 0, ggml_nbytes(indices));
    return indices;
}

void scatter(Bench& bench, ggml_tensor* cache, ggml_tensor* indices) {
    ggml_tensor* values =
        bench.place(ggml_new_tensor_2d(bench.context, GGML_TYPE_F32, kSide, indices->ne[0]),
                    bench.on_device, "values");
    ggml_backend_graph_compute_async(
        bench.gpu, bench.graph_of(as_view(ggml_set_rows(bench.context, cache, values, indices))));
}

void scatter_then_set(Bench& bench, ggml_backend_buffer_type_t type) {
    ggml_tensor* cache = square(bench, "cache");
    scatter(bench, cache, indices_of(bench, type, {6, 1, 4, 7}));
    set_bytes(bench, cache, (fixed ? 2 : 3) * kRowBytes, 2 * kRowBytes);
}

void uploaded_indices(Bench& bench) {
    scatter_then_set(bench, bench.on_device);
}

void indices_in_pinned_memory(Bench& bench) {
    scatter_then_set(bench, bench.pinned);
}

// What the host uploaded is replaced on the device, so the rows are not known.
void indices_changed_on_the_device(Bench& bench) {
    ggml_tensor* cache = square(bench, "cache");
    ggml_tensor* indices = indices_of(bench, bench.on_device, {0});
    ggml_backend_tensor_copy(indices_of(bench, bench.on_device, {3}), indices);
    scatter(bench, cache, indices);
    if (fixed) {
        ggml_backend_synchronize(bench.gpu);
    }
    set_bytes(bench, cache, 3 * kRowBytes, kRowBytes);
}

// The graph replaces its own index before it scatters. Prints the row that was written.
void indices_changed_by_the_graph(Bench& bench) {
    ggml_context* context = bench.context;
    const auto index = [&](int32_t row) {
        ggml_tensor* tensor =
            bench.place(ggml_new_tensor_1d(context, GGML_TYPE_I32, 1), bench.on_device, "index");
        ggml_backend_tensor_set(tensor, &row, 0, sizeof(row));
        return tensor;
    };
    ggml_tensor* cache = square(bench, "cache");
    set_bytes(bench, cache, 0, kBytes);
    scatter(bench, cache, as_view(ggml_set_1d_inplace(context, index(0), index(3), 0)));
    if (fixed) {
        ggml_backend_synchronize(bench.gpu);
    }
    ggml_backend_tensor_get(cache, bench.ordinary.data(), 0, 4 * kRowBytes);
    std::printf("%g %g\n", bench.ordinary[0], bench.ordinary[3 * kSide]);
}

void row_of_weights(Bench& bench) {
    ggml_tensor* table = square(bench, "table");
    ggml_backend_buffer_set_usage(table->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_tensor* row = as_view(ggml_view_1d(bench.context, table, kSide, 5 * kRowBytes));
    launch_on(bench, row);
    ggml_backend_tensor_get(row, bench.ordinary.data(), 0, kRowBytes);
}

// Another thread frees blocks of its own, under the loader's lock, while transfers come and go.
void unrelated_frees(Bench& bench) {
    std::atomic<bool> done{false};
    std::thread other([&] {
        while (!done) {
            dl_iterate_phdr(
                [](dl_phdr_info*, size_t, void*) {
                    void* volatile block = std::malloc(kBytes);
                    std::free(block);
                    return 0;
                },
                nullptr);
        }
    });
    ggml_tensor* result = bench.vector(bench.on_device, "result");
    for (int round = 0; round < 500; ++round) {
        for (float& target : bench.ordinary) {
            ggml_backend_tensor_get_async(bench.gpu, result, &target, 0, sizeof(target));
        }
        ggml_backend_synchronize(bench.gpu);
    }
    done = true;
    other.join();
}

void gather_from_state(Bench& bench) {
    ggml_tensor* state = square(bench, "state");
    scatter(bench, state, indices_of(bench, bench.on_device, {0}));
    ggml_backend_synchronize(bench.gpu);
    ggml_tensor* rows =
        bench.place(ggml_new_tensor_1d(bench.context, GGML_TYPE_I32, 1), bench.on_device, "rows");
    const int32_t row = 5;
    ggml_backend_tensor_set(rows, &row, 0, sizeof(row));
    ggml_tensor* picked =
        bench.place(ggml_get_rows(bench.context, state, rows), bench.on_device, "picked");
    ggml_backend_graph_compute_async(bench.gpu, bench.graph_of(picked));
    set_bytes(bench, state, (fixed ? 4 : 5) * kRowBytes, kRowBytes);
}

void download_into(Bench& bench, void* target) {
    ggml_backend_tensor_get_async(bench.gpu, bench.vector(bench.on_device, "result"), target, 0,
                                  kBytes);
    if (fixed) {
        ggml_backend_synchronize(bench.gpu);
    }
}

void free_target(Bench& bench) {
    auto* block = static_cast<char*>(std::malloc(4 * kBytes));
    void* neighbour = std::malloc(kBytes);
    download_into(bench, block + kBytes);
    std::free(neighbour);
    std::free(block);
}

void delete_target(Bench& bench) {
    std::vector<float> target(kCount);
    download_into(bench, target.data());
}

void grow_target(Bench& bench) {
    void* block = std::malloc(kBytes);
    download_into(bench, block);
    static void* kept = std::realloc(block, 1 << 20);
    std::printf("%d\n", kept != nullptr);
}

void unmap_target(Bench& bench) {
    void* page = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    download_into(bench, page);
    munmap(page, kBytes);
}

void free_device_buffer(Bench& bench) {
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    bench.launch(input);
    if (fixed) {
        ggml_backend_synchronize(bench.gpu);
    }
    ggml_backend_buffer_free(input->buffer);
}

// Both buffers have the same base. Fixed, the host sets the idle one.
void same_base(Bench& bench) {
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    ggml_tensor* idle = bench.vector(bench.on_device, "idle");
    std::printf("%p %p\n", input->data, idle->data);
    bench.launch(input);
    set_bytes(bench, fixed ? idle : input, 0, kBytes);
}

// An upload from pageable memory may wait for the queue, and one from pinned memory does not.
void upload_as_wait(Bench& bench) {
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    void* source = fixed ? bench.ordinary.data() : bench.vector(bench.pinned, "staging")->data;
    bench.launch(input);
    ggml_backend_tensor_set_async(bench.gpu, bench.vector(bench.on_device, "other"), source, 0,
                                  kBytes);
    set_bytes(bench, input, 0, kBytes);
}

// Fixed, the second backend is on the same device.
void second_backend(Bench& bench) {
    ggml_tensor* output = bench.launch(bench.vector(bench.on_device, "input"));
    ggml_backend_t second = ggml_backend_dev_init(gpu_device(fixed ? 0 : 1), nullptr);
    bench.launch(second, output, bench.on_device);
    ggml_backend_free(second);
}

// Fixed, the download's source is reused on its own queue, which needs no wait.
void reuse_source_of_download(Bench& bench) {
    ggml_tensor* result = bench.vector(bench.on_device, "result");
    void* staging = bench.vector(bench.pinned, "staging")->data;
    ggml_backend_tensor_get_async(bench.gpu, result, staging, 0, kBytes);
    if (fixed) {
        ggml_backend_tensor_set_async(bench.gpu, result, bench.ordinary.data(), 0, kBytes);
    } else {
        set_bytes(bench, result, 0, kBytes);
    }
}

#define SCENARIO(name) {#name, name}

const std::map<std::string, void (*)(Bench&)> kScenarios = {
    SCENARIO(strided_view),
    SCENARIO(view_with_two_strides),
    SCENARIO(uploaded_indices),
    SCENARIO(indices_in_pinned_memory),
    SCENARIO(indices_changed_on_the_device),
    SCENARIO(indices_changed_by_the_graph),
    SCENARIO(row_of_weights),
    SCENARIO(unrelated_frees),
    SCENARIO(gather_from_state),
    SCENARIO(free_target),
    SCENARIO(delete_target),
    SCENARIO(grow_target),
    SCENARIO(unmap_target),
    SCENARIO(free_device_buffer),
    SCENARIO(same_base),
    SCENARIO(upload_as_wait),
    SCENARIO(second_backend),
    SCENARIO(reuse_source_of_download),
};

} // namespace

int main(int count, char** arguments) {
    fixed = count > 2 && std::strcmp(arguments[2], "fixed") == 0;
    Bench bench;
    kScenarios.at(arguments[1])(bench);
    ggml_backend_synchronize(bench.gpu);
    ggml_backend_free(bench.gpu);
}
