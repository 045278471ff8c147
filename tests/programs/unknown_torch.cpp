// Stands for a build of PyTorch that the recorder does not understand. With CRASHES it has the
// functions that the recorder looks for, and one of them crashes. Otherwise it lacks them.
#include <cstddef>

extern "C" {
int cudaMalloc(void**, std::size_t);
int cudaStreamCreate(void**);
int cudaMemsetAsync(void*, int, std::size_t, void*);
int cudaDeviceSynchronize();

void fill_twice(bool waits) {
    void *memory = nullptr, *first = nullptr, *second = nullptr;
    cudaMalloc(&memory, 64);
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    cudaMemsetAsync(memory, 1, 64, first);
    if (waits) {
        cudaDeviceSynchronize();
    }
    cudaMemsetAsync(memory, 2, 64, second);
    cudaDeviceSynchronize();
}

#ifdef CRASHES
void _ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE() {}
void _ZNK2at14RecordFunction4nameEv() {}
void _ZNK3c106IValue12isTensorListEv() {}
void _ZNK3c106IValue20isOptionalTensorListEv() {}
void aoti_torch_get_current_cuda_stream() {}
void aoti_torch_index_put_out() {}
void aoti_torch_create_tensor_from_blob() {
    __builtin_trap();
}
#endif
}
