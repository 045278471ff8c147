// A libcuda.so.1 for the linker alone, since Triton builds its launchers as it runs. They call this
// function, so they come to depend on the driver as usual, and its cache stays fit for a real GPU.
extern "C" [[gnu::visibility("default")]] void cuGetErrorString() {}
