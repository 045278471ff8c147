// Runs the cases through the CUDA runtime. It prints a line for each: the case's name, then the
// names of its allocations in the order of their cudaMalloc.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "backend.h"

namespace {

std::string allocation_names;

void check(cudaError_t status, const char* subject) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s: CUDA error %d\n", subject, status);
        std::exit(1);
    }
}

} // namespace

long next_datum(long, long) {
    return 0;
}

// Nothing is freed, so no two cases share an address.
void* allocate(const char* name, const void* contents, size_t size) {
    void* allocation = nullptr;
    check(cudaMalloc(&allocation, size), name);
    check(cudaMemcpy(allocation, contents, size, cudaMemcpyHostToDevice), name);
    allocation_names.append(" ").append(name);
    return allocation;
}

void add_variable(const char* name, void* variable, const void* contents, size_t size) {
    if (contents != nullptr) {
        check(cudaMemcpyToSymbol(variable, contents, size, 0, cudaMemcpyHostToDevice), name);
    }
}

void finish_case(const char* name) {
    check(cudaGetLastError(), name);
    check(cudaDeviceSynchronize(), name);
    std::printf("%s%s\n", name, allocation_names.c_str());
    allocation_names.clear();
}

int main() {
    launch_cases();
}
