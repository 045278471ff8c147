// A ggml graph on pinned inputs. It picks one row of them, so the graph itself takes no time.
#include "bench.h"
#include "timed_watch.h"

int main() {
    ggml_backend_load_all();
    Bench bench;
    ggml_tensor* inputs =
        ggml_new_tensor_2d(bench.context, GGML_TYPE_F32, kCount, kWatched / kBytes);
    ggml_tensor* index = ggml_new_tensor_1d(bench.context, GGML_TYPE_I32, 1);
    bench.place(inputs, bench.pinned, "inputs");
    bench.place(index, bench.pinned, "index");
    ggml_tensor* row = ggml_get_rows(bench.context, inputs, index);
    ggml_cgraph* graph = bench.graph_of(bench.place(row, bench.on_device, "row"));
    time_watching(inputs->data, [&] {
        ggml_backend_graph_compute_async(bench.gpu, graph);
        ggml_backend_synchronize(bench.gpu);
    });
}
