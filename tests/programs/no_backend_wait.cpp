// Preloaded into a program, this drops each of its waits for a backend.
extern "C" void ggml_backend_synchronize(void*) {}
