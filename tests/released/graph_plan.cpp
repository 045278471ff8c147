// Launches a graph on a GPU and waits for it, then runs a graph plan on the CPU.
#include "../programs/bench.h"

int main() {
    ggml_backend_load_all();
    Bench bench;
    bench.launch(bench.vector(bench.on_device, "input"));
    ggml_backend_synchronize(bench.gpu);

    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
    ggml_backend_buffer_type_t host = ggml_backend_cpu_buffer_type();
    ggml_tensor* doubled = ggml_scale(bench.context, bench.vector(host, "planned"), 2.0f);
    ggml_cgraph* graph = bench.graph_of(bench.place(doubled, host, "doubled"));
    ggml_backend_graph_plan_compute(cpu, ggml_backend_graph_plan_create(cpu, graph));
    ggml_backend_free(bench.gpu);
}
