// scenarios NAME [fixed]: small programs on ggml's public interface, each racy unless "fixed".
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

#include "bench.h"

// Not in every build.
#define OPTIONAL extern "C" __attribute__((weak)) void
OPTIONAL ggml_backend_tensor_set_n(ggml_tensor* const*, const void*, const size_t*, const size_t*,
                                   const size_t*, size_t);
OPTIONAL ggml_backend_tensor_get_n(const ggml_tensor* const*, void*, const size_t*, const size_t*,
                                   const size_t*, size_t);
OPTIONAL ggml_backend_tensor_copy_n(const ggml_tensor* const*, ggml_tensor* const*, size_t);
OPTIONAL ggml_backend_tensor_set_2d(ggml_tensor*, const void*, size_t, size_t, size_t, size_t,
                                    size_t);
OPTIONAL ggml_backend_tensor_get_2d(const ggml_tensor*, void*, size_t, size_t, size_t, size_t,
                                    size_t);
OPTIONAL ggml_backend_tensor_set_2d_async(ggml_backend_t, ggml_tensor*, const void*, size_t, size_t,
                                          size_t, size_t, size_t);
OPTIONAL ggml_backend_tensor_get_2d_async(ggml_backend_t, const ggml_tensor*, void*, size_t, size_t,
                                          size_t, size_t, size_t);

namespace {

bool fixed = false;

void wait_if_fixed(Bench& bench) {
    if (fixed) {
        ggml_backend_synchronize(bench.gpu);
    }
}

float* floats(ggml_tensor* tensor) {
    return static_cast<float*>(tensor->data);
}

// Launches a graph on a new input, and comes back while it is pending unless fixed.
ggml_tensor* input_in_use(Bench& bench, ggml_backend_buffer_type_t type) {
    ggml_tensor* input = bench.vector(type, "input");
    bench.launch(input);
    wait_if_fixed(bench);
    return input;
}

ggml_tensor* output_in_use(Bench& bench) {
    ggml_tensor* output = bench.launch(bench.vector(bench.on_device, "input"));
    wait_if_fixed(bench);
    return output;
}

void store(Bench& bench) {
    floats(input_in_use(bench, bench.pinned))[3] = 7;
}

void set(Bench& bench) {
    ggml_backend_tensor_set(input_in_use(bench, bench.on_device), bench.ordinary.data(), 0, kBytes);
}

void get(Bench& bench) {
    ggml_backend_tensor_get(output_in_use(bench), bench.ordinary.data(), 0, kBytes);
}

void fill(Bench& bench) {
    ggml_backend_tensor_memset(output_in_use(bench), 1, 8, 8);
}

void clear(Bench& bench) {
    ggml_backend_buffer_clear(input_in_use(bench, bench.on_device)->buffer, 1);
}

void copy(Bench& bench) {
    ggml_tensor* target = bench.vector(bench.on_device, "target");
    ggml_backend_tensor_copy(output_in_use(bench), target);
}

void set_batch(Bench& bench) {
    ggml_tensor* tensors[] = {bench.vector(bench.on_device, "idle"),
                              input_in_use(bench, bench.on_device)};
    const size_t offsets[] = {0, 16};
    const size_t sizes[] = {16, 16};
    ggml_backend_tensor_set_n(tensors, bench.ordinary.data(), offsets, sizes, offsets, 2);
}

void get_batch(Bench& bench) {
    const ggml_tensor* tensors[] = {bench.vector(bench.on_device, "idle"), output_in_use(bench)};
    const size_t offsets[] = {0, 16};
    const size_t sizes[] = {16, 16};
    ggml_backend_tensor_get_n(tensors, bench.ordinary.data(), offsets, sizes, offsets, 2);
}

void copy_batch(Bench& bench) {
    const ggml_tensor* sources[] = {bench.vector(bench.on_device, "idle")};
    ggml_tensor* targets[] = {input_in_use(bench, bench.on_device)};
    ggml_backend_tensor_copy_n(sources, targets, 1);
}

// Fixed, the two transfers take alternate rows of the same span, and need no wait.
void interleaved_rows(Bench& bench) {
    ggml_tensor* staging = bench.vector(bench.pinned, "staging");
    ggml_tensor* rows = bench.vector(bench.on_device, "rows");
    ggml_backend_tensor_set_2d_async(bench.gpu, rows, staging->data, 0, 16, 4, 32, 16);
    ggml_backend_tensor_get_2d(rows, bench.ordinary.data(), fixed ? 16 : 12, 16, 4, 32, 16);
}

void download_rows(Bench& bench) {
    ggml_tensor* staging = bench.vector(bench.pinned, "staging");
    ggml_tensor* rows = bench.vector(bench.on_device, "rows");
    ggml_backend_tensor_get_2d_async(bench.gpu, rows, staging->data, 0, 16, 4, 32, 16);
    ggml_backend_tensor_set_2d(rows, bench.ordinary.data(), fixed ? 16 : 12, 16, 4, 32, 16);
}

// Fixed, the source is pageable, and so is read before the call returns.
void upload(Bench& bench) {
    float* source = fixed ? bench.ordinary.data() : floats(bench.vector(bench.pinned, "staging"));
    ggml_backend_tensor_set_async(bench.gpu, bench.vector(bench.on_device, "input"), source, 0,
                                  kBytes);
    source[0] = 7;
}

void download_then_cpu_graph(Bench& bench) {
    ggml_tensor* staging = bench.vector(bench.pinned, "staging");
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
    ggml_backend_tensor_get_async(bench.gpu, bench.vector(bench.on_device, "result"), staging->data,
                                  0, kBytes);
    wait_if_fixed(bench);
    bench.launch(cpu, staging, ggml_backend_cpu_buffer_type());
}

// Racy, the event is recorded before the work that it is meant to cover.
ggml_tensor* output_behind_event(Bench& bench, ggml_backend_event_t event) {
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    ggml_backend_event_record(event, bench.gpu);
    ggml_tensor* output = bench.launch(input);
    if (fixed) {
        ggml_backend_event_record(event, bench.gpu);
    }
    return output;
}

void host_waits_for_event(Bench& bench) {
    ggml_backend_event_t event = ggml_backend_event_new(bench.device);
    ggml_tensor* output = output_behind_event(bench, event);
    ggml_backend_event_synchronize(event);
    ggml_backend_event_free(event);
    ggml_backend_tensor_get(output, bench.ordinary.data(), 0, kBytes);
}

void queue_waits_for_event(Bench& bench) {
    ggml_backend_t second = ggml_backend_dev_init(bench.device, nullptr);
    ggml_backend_event_t event = ggml_backend_event_new(bench.device);
    ggml_tensor* output = output_behind_event(bench, event);
    ggml_backend_event_wait(second, event);
    bench.launch(second, output, bench.on_device);
    ggml_backend_synchronize(second);
    ggml_backend_free(second);
}

// The copy runs on the source's queue, so the destination's earlier graph is not before it.
void peer_copy(Bench& bench) {
    ggml_backend_t other = ggml_backend_dev_init(gpu_device(1), nullptr);
    ggml_tensor* source = bench.vector(ggml_backend_dev_buffer_type(gpu_device(1)), "source");
    ggml_tensor* input = input_in_use(bench, bench.on_device);
    ggml_backend_tensor_copy_async(other, bench.gpu, source, input);
    bench.launch(input);
}

// The same graph and tensor structs are used twice, the second time on other memory.
void rebuilt_graph(Bench& bench) {
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    ggml_tensor* first = bench.vector(bench.on_device, "first");
    ggml_tensor* second = bench.vector(bench.on_device, "second");
    ggml_cgraph* graph =
        bench.graph_of(bench.place(ggml_scale(bench.context, input, 2), bench.on_device, "output"));
    for (const ggml_tensor* memory : {first, second}) {
        ggml_backend_synchronize(bench.gpu);
        input->buffer = memory->buffer;
        input->data = memory->data;
        ggml_backend_graph_compute_async(bench.gpu, graph);
    }
    ggml_backend_tensor_set(fixed ? first : second, bench.ordinary.data(), 0, kBytes);
}

void second_buffer_over_same_bytes(Bench& bench) {
    ggml_tensor* input = input_in_use(bench, bench.pinned);
    ggml_backend_buffer_t alias = ggml_backend_cpu_buffer_from_ptr(floats(input) + 32, kBytes / 2);
    ggml_backend_buffer_clear(alias, 1);
    ggml_backend_buffer_free(alias);
}

// The queue's own write to bytes that it has yet to read is no store by the host.
void device_overwrites_its_input(Bench& bench) {
    ggml_tensor* input = bench.vector(bench.pinned, "input");
    ggml_tensor* ones = bench.vector(bench.on_device, "ones");
    ggml_backend_tensor_set(ones, bench.ordinary.data(), 0, kBytes);
    bench.launch(input);
    ggml_backend_tensor_get_async(bench.gpu, ones, input->data, 0, kBytes / 2);
    bench.launch(input);
    if (!fixed) {
        floats(input)[kCount - 1] = 7;
    }
}

// The host set rows that the graph may or may not pick. Fixed, it waits first.
void indexed_rows(Bench& bench) {
    ggml_tensor* table = bench.place(ggml_new_tensor_2d(bench.context, GGML_TYPE_F32, 8, 8),
                                     bench.on_device, "table");
    ggml_tensor* rows =
        bench.place(ggml_new_tensor_1d(bench.context, GGML_TYPE_I32, 1), bench.on_device, "rows");
    ggml_tensor* picked =
        bench.place(ggml_get_rows(bench.context, table, rows), bench.on_device, "picked");
    ggml_backend_graph_compute_async(bench.gpu, bench.graph_of(picked));
    wait_if_fixed(bench);
    ggml_backend_tensor_set(table, bench.ordinary.data(), 64, 32);
}

void free_input(Bench& bench) {
    ggml_backend_buffer_free(input_in_use(bench, bench.on_device)->buffer);
}

// Prints the first column of a table after a scatter and a gather with one wild index each.
void invalid_indices(Bench& bench) {
    ggml_context* context = bench.context;
    ggml_tensor* table =
        bench.place(ggml_new_tensor_2d(context, GGML_TYPE_F32, 1, 4), bench.on_device, "table");
    ggml_tensor* values =
        bench.place(ggml_new_tensor_2d(context, GGML_TYPE_F32, 1, 3), bench.on_device, "values");
    ggml_tensor* targets =
        bench.place(ggml_new_tensor_1d(context, GGML_TYPE_I64, 3), bench.on_device, "targets");
    ggml_tensor* picks =
        bench.place(ggml_new_tensor_1d(context, GGML_TYPE_I32, 5), bench.on_device, "picks");
    const float numbers[] = {10, 20, 30};
    const int64_t target_rows[] = {3, 1000000, 1};
    const int32_t picked_rows[] = {0, 1, 2, 3, -5};
    ggml_backend_tensor_set(values, numbers, 0, sizeof(numbers));
    ggml_backend_tensor_set(targets, target_rows, 0, sizeof(target_rows));
    ggml_backend_tensor_set(picks, picked_rows, 0, sizeof(picked_rows));
    ggml_tensor* scattered = ggml_set_rows(context, table, values, targets);
    ggml_backend_view_init(scattered);
    ggml_tensor* result =
        bench.place(ggml_get_rows(context, scattered, picks), bench.on_device, "result");
    ggml_backend_graph_compute(bench.gpu, bench.graph_of(result));
    float* got = bench.ordinary.data();
    ggml_backend_tensor_get(result, got, 0, 4 * sizeof(float));
    std::printf("%g %g %g %g\n", got[0], got[1], got[2], got[3]);
}

// Prints, for each of many graphs, whether it had run when the host overwrote its input.
void print_timing(Bench& bench) {
    for (int round = 0; round < 32; ++round) {
        ggml_tensor* input = bench.vector(bench.pinned, "input");
        ggml_tensor* output = bench.launch(input);
        floats(input)[0] = 1;
        ggml_backend_synchronize(bench.gpu);
        ggml_backend_tensor_get(output, bench.ordinary.data(), 0, kBytes);
        std::putchar(bench.ordinary[0] == 0 ? 'e' : 'l');
    }
}

void list_devices(Bench& bench) {
    bench.launch(bench.vector(bench.on_device, "input"));
    for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
        std::puts(ggml_backend_dev_name(ggml_backend_dev_get(index)));
    }
}

void leave_abruptly(Bench& bench) {
    store(bench);
    _exit(0);
}

void die_with_work_pending(Bench& bench) {
    input_in_use(bench, bench.on_device);
    std::raise(SIGKILL);
}

void replace_itself(Bench& bench) {
    store(bench);
    execlp("true", "true", nullptr);
}

// The upload is staged, so its source may go at once.
void unmap_borrowed_memory(Bench& bench) {
    void* memory =
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    ggml_backend_buffer_t borrower = ggml_backend_cpu_buffer_from_ptr(memory, kBytes);
    ggml_backend_tensor_set_async(bench.gpu, input, memory, 0, kBytes);
    munmap(memory, kBytes);
    ggml_backend_buffer_free(borrower);
}

void race_in_child(Bench& bench) {
    input_in_use(bench, bench.on_device);
    ggml_backend_synchronize(bench.gpu);
    if (fork() == 0) {
        set(bench);
        std::exit(0);
    }
    wait(nullptr);
    output_in_use(bench);
}

void many_threads(Bench&) {
    std::vector<std::thread> threads;
    for (int index = 0; index < 8; ++index) {
        threads.emplace_back([] {
            Bench own;
            for (int round = 0; round < 50; ++round) {
                set(own);
            }
            ggml_backend_synchronize(own.gpu);
        });
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
}

// Enough calls to fill several segments, between the two halves of one race.
void long_run(Bench& bench) {
    ggml_tensor* idle = bench.vector(bench.on_device, "idle");
    ggml_tensor* input = input_in_use(bench, bench.on_device);
    for (int round = 0; round < 150000; ++round) {
        ggml_backend_tensor_memset(idle, 0, 0, 4);
    }
    ggml_backend_tensor_set(input, bench.ordinary.data(), 0, kBytes);
    std::puts("finished");
}

void hostile_name(Bench& bench) {
    ggml_tensor* input =
        bench.vector(bench.on_device, "\x1b[2J[bold]x[/]\n'; DROP TABLE events;--\xff");
    bench.launch(input);
    ggml_backend_tensor_set(input, bench.ordinary.data(), 0, kBytes);
}

// The test plugin throws on an empty graph.
void backend_throws(Bench& bench) {
    try {
        ggml_backend_graph_compute_async(bench.gpu, ggml_new_graph(bench.context));
    } catch (const std::runtime_error& error) {
        std::puts(error.what());
    }
    set(bench);
}

// Fixed, the CPU computes the graph without a plan.
void graph_plan(Bench& bench) {
    bench.launch(bench.vector(bench.on_device, "input"));
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
    ggml_tensor* result = ggml_scale(bench.context, bench.vector(bench.pinned, "other"), 2.0f);
    ggml_cgraph* graph = bench.graph_of(bench.place(result, bench.pinned, "result"));
    if (fixed) {
        ggml_backend_graph_compute(cpu, graph);
    } else {
        ggml_backend_graph_plan_compute(cpu, ggml_backend_graph_plan_create(cpu, graph));
    }
}

#define SCENARIO(name) {#name, name}

const std::map<std::string, void (*)(Bench&)> kScenarios = {
    SCENARIO(store),
    SCENARIO(set),
    SCENARIO(get),
    SCENARIO(fill),
    SCENARIO(clear),
    SCENARIO(copy),
    SCENARIO(set_batch),
    SCENARIO(get_batch),
    SCENARIO(copy_batch),
    SCENARIO(interleaved_rows),
    SCENARIO(download_rows),
    SCENARIO(upload),
    SCENARIO(download_then_cpu_graph),
    SCENARIO(host_waits_for_event),
    SCENARIO(queue_waits_for_event),
    SCENARIO(peer_copy),
    SCENARIO(rebuilt_graph),
    SCENARIO(second_buffer_over_same_bytes),
    SCENARIO(device_overwrites_its_input),
    SCENARIO(indexed_rows),
    SCENARIO(free_input),
    SCENARIO(invalid_indices),
    SCENARIO(print_timing),
    SCENARIO(list_devices),
    SCENARIO(leave_abruptly),
    SCENARIO(die_with_work_pending),
    SCENARIO(race_in_child),
    SCENARIO(replace_itself),
    SCENARIO(unmap_borrowed_memory),
    SCENARIO(many_threads),
    SCENARIO(long_run),
    SCENARIO(hostile_name),
    SCENARIO(backend_throws),
    SCENARIO(graph_plan),
};

} // namespace

int main(int count, char** arguments) {
    fixed = count > 2 && std::strcmp(arguments[2], "fixed") == 0;
    if (const char* plugin = std::getenv("TEST_PLUGIN")) {
        ggml_backend_load(plugin);
    }
    // The recorder then starts before the simulator does, as it does in some programs.
    ggml_backend_buffer_free(
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), kBytes));
    Bench bench;
    kScenarios.at(arguments[1])(bench);
    ggml_backend_synchronize(bench.gpu);
    ggml_backend_free(bench.gpu);
}
