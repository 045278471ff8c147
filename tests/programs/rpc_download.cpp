// rpc_download WAIT SERVER...: downloads from the first remote device, does what WAIT names, and
// reads the bytes. "device N" synchronizes that device, and "get" makes a blocking call.
#include <cstdio>

#include "bench.h"
#include "ggml-rpc.h"

int main(int count, char** arguments) {
    for (int index = 2; index < count; ++index) {
        ggml_backend_register(ggml_backend_rpc_add_server(arguments[index]));
    }
    const std::string wait = arguments[1];
    Bench bench;
    ggml_tensor* target = bench.vector(ggml_backend_cpu_buffer_type(), "target");
    ggml_tensor* input = bench.vector(bench.on_device, "input");
    ggml_backend_tensor_set_async(bench.gpu, input, bench.ordinary.data(), 0, kBytes);
    ggml_backend_tensor_get_async(bench.gpu, bench.launch(input), target->data, 0, kBytes);

    float first = 0;
    if (size_t device = 0; std::sscanf(wait.c_str(), "device %zu", &device) == 1) {
        ggml_backend_synchronize(ggml_backend_dev_init(gpu_device(device), nullptr));
    } else if (wait == "get") {
        ggml_backend_tensor_get(input, &first, 0, sizeof(first));
    }
    ggml_backend_tensor_get(target, &first, 0, sizeof(first));
    std::printf("%g\n", first);
    ggml_backend_synchronize(bench.gpu);
}
