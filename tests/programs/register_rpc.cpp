// Preloaded, this gives a build without RPC that backend, as linking it in would.
#include "ggml-rpc.h"

[[gnu::constructor]] static void register_rpc() {
    ggml_backend_register(ggml_backend_rpc_reg());
}
