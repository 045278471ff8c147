// For each edit: launches a graph twice, edits it in place and launches it again, and then launches
// a copy of the edited graph whose tensors are all at new addresses. Prints the edit's name.
// With -DSTEP_AFTER_REPLAY, the CUDA backend follows each launch of a captured graph with a memset.
#include <dlfcn.h>

#include <cstdio>
#include <functional>
#include <map>
#include <string>

#include "bench.h"

namespace {

// sum = scaled + window, where scaled = 2 * input, and window is a view of half of a table.
struct Subject {
    explicit Subject(Bench& owner) : bench(owner) {
        ggml_backend_view_init(window);
        bench.graph_of(sum);
        ggml_graph_add_node(graph, scaled);
        ggml_graph_add_node(graph, sum);
    }

    ggml_tensor* long_vector(const char* name) {
        return bench.place(ggml_new_tensor_1d(bench.context, GGML_TYPE_F32, 2 * kCount),
                           bench.on_device, name);
    }

    Bench& bench;
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    ggml_tensor* spare = bench.vector(bench.pinned, "spare");
    ggml_tensor* table = long_vector("table");
    ggml_tensor* window = ggml_view_1d(bench.context, table, kCount, 0);
    ggml_tensor* scaled =
        bench.place(ggml_scale(bench.context, input, 2), bench.on_device, "scaled");
    ggml_tensor* sum = bench.place(ggml_add(bench.context, scaled, window), bench.on_device, "sum");
    ggml_cgraph* graph = ggml_new_graph_custom(bench.context, 16, false);
};

void replace_buffer(Subject& subject) {
    ggml_backend_buffer_free(subject.input->buffer);
    subject.input->buffer = ggml_backend_buft_alloc_buffer(subject.bench.on_device, kBytes);
    subject.input->data = ggml_backend_buffer_get_base(subject.input->buffer);
}

void drop_node(Subject& subject) {
    ggml_graph_clear(subject.graph);
    ggml_graph_add_node(subject.graph, subject.scaled);
}

void move_to(ggml_tensor* tensor, const ggml_tensor* place) {
    tensor->buffer = place->buffer;
    tensor->data = place->data;
}

void shorten(Subject& subject) {
    for (ggml_tensor* tensor : {subject.input, subject.scaled, subject.window, subject.sum}) {
        tensor->ne[0] /= 2;
    }
}

const std::map<std::string, std::function<void(Subject&)>> kEdits{
    {"nothing", [](Subject&) {}},
    {"result moved", [](Subject& it) { move_to(it.sum, it.spare); }},
    {"operand moved", [](Subject& it) { move_to(it.input, it.spare); }},
    {"operand replaced", [](Subject& it) { it.scaled->src[0] = it.spare; }},
    {"view moved", [](Subject& it) { it.window->data = static_cast<char*>(it.table->data) + 64; }},
    {"view spread out", [](Subject& it) { it.window->nb[0] *= 2; }},
    {"result renamed", [](Subject& it) { ggml_set_name(it.sum, "total"); }},
    {"operand renamed", [](Subject& it) { ggml_set_name(it.input, "other"); }},
    {"root of a view renamed", [](Subject& it) { ggml_set_name(it.table, "other"); }},
    {"operator changed", [](Subject& it) { it.sum->op = GGML_OP_MUL; }},
    {"node emptied", [](Subject& it) { it.sum->ne[1] = 0; }},
    {"node dropped", drop_node},
    {"shortened", shorten},
    {"buffer replaced", replace_buffer},
};

class Copier {
  public:
    ggml_tensor* copy_of(const ggml_tensor* tensor) {
        if (tensor == nullptr || copies_.count(tensor) != 0) {
            return tensor != nullptr ? copies_[tensor] : nullptr;
        }
        ggml_tensor* copy = copies_[tensor] = new ggml_tensor(*tensor);
        copy->view_src = copy_of(tensor->view_src);
        for (ggml_tensor*& source : copy->src) {
            source = copy_of(source);
        }
        return copy;
    }

  private:
    std::map<const ggml_tensor*, ggml_tensor*> copies_;
};

ggml_cgraph* copy_of(Bench& bench, ggml_cgraph* graph) {
    Copier copier;
    ggml_cgraph* copy = ggml_new_graph_custom(bench.context, 16, false);
    for (int index = 0; index < ggml_graph_n_nodes(graph); ++index) {
        ggml_graph_add_node(copy, copier.copy_of(ggml_graph_node(graph, index)));
    }
    return copy;
}

} // namespace

#ifdef STEP_AFTER_REPLAY
extern "C" int cudaGraphLaunch(void* executable, void* stream) {
    using Memset = int(void*, int, size_t, void*);
    const auto launch = reinterpret_cast<int (*)(void*, void*)>(dlsym(RTLD_NEXT, __func__));
    const auto fill = reinterpret_cast<Memset*>(dlsym(RTLD_NEXT, "cudaMemsetAsync"));
    return launch(executable, stream) || fill(nullptr, 0, 0, stream);
}
#endif

// Each edit gets its own backend, because CUDA's stops capturing graphs that change often.
int main() {
    ggml_backend_load_all();
    for (const auto& [name, edit] : kEdits) {
        Bench bench;
        Subject subject(bench);
        ggml_backend_graph_compute(bench.gpu, subject.graph);
        ggml_backend_graph_compute(bench.gpu, subject.graph);
        edit(subject);
        ggml_backend_graph_compute(bench.gpu, subject.graph);
        ggml_backend_graph_compute(bench.gpu, copy_of(bench, subject.graph));
        std::puts(name.c_str());
    }
}
