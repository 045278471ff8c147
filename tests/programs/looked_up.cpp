// looked_up NAME [fixed]: programs that reach small_driver.cpp through addresses they look up.
#include <cerrno>
#include <cstring>
#include <map>
#include <string>

#include "small_driver.h"

extern "C" {
int cudaSetDevice(int);
int cudaMalloc(void**, size_t);
int cudaMallocHost(char**, size_t);
int cudaStreamCreateWithFlags(void**, unsigned);
int cudaMemcpyAsync(void*, void*, size_t, int, void*);
int cudaStreamSynchronize(void*);
int cudaLaunchKernel(void*, long, long, long, long, void**, long, void*);
void __cudaRegisterFunction(void*, void*, const char*, const char*);
}

namespace {

constexpr size_t kSize = 64;
bool fixed = false;

template <class Find> void upload_and_store(Find find, const char* version, void* stream) {
    void* device = nullptr;
    char* pinned = nullptr;
    find(std::string("cuMemAlloc") + version)(&device, kSize);
    find(std::string("cuMemAllocHost") + version)(&pinned, kSize);
    find(std::string("cuMemcpyHtoDAsync") + version)(device, pinned, kSize, stream);
    if (fixed) {
        find("cuStreamSynchronize")(stream);
    }
    ++pinned[0];
    find("cuStreamSynchronize")(stream);
}

void by_dlsym(void* handle) {
    const auto find = [&](const std::string& name) {
        return reinterpret_cast<Function>(dlsym(handle, name.c_str()));
    };
    upload_and_store(find, "_v2", nullptr);
}

void by_entry_point(unsigned long flags) {
    upload_and_store([&](const std::string& name) { return entry_point(name.c_str(), flags); }, "",
                     nullptr);
}

// As cudart and cuda-python ask.
void by_first_version() {
    const auto find = [](const std::string& name) {
        return entry_point(name.c_str(), 0, name == "cuStreamSynchronize" ? 2000 : 3020);
    };
    upload_and_store(find, "", nullptr);
}

void through_the_runtime() {
    void *device = nullptr, *stream = nullptr;
    char* pinned = nullptr;
    cudaSetDevice(1);
    cudaMalloc(&device, kSize);
    cudaMallocHost(&pinned, kSize);
    cudaStreamCreateWithFlags(&stream, 1);
    cudaMemcpyAsync(device, pinned, kSize, 1, stream);
    if (fixed) {
        cudaStreamSynchronize(stream);
    }
    ++pinned[0];
    cudaStreamSynchronize(stream);
}

// The handle comes to stand for another kernel, with no call that says so.
void reused_handle(bool is_function) {
    void *shared = nullptr, *one = nullptr, *two = nullptr, *nothing = nullptr;
    cudaMalloc(&shared, kSize);
    cudaStreamCreateWithFlags(&one, 1);
    cudaStreamCreateWithFlags(&two, 1);
    const Function launch = entry_point("cuLaunchKernel");
    SmallKernel kernel{"_Z4readPKfPf", is_function};
    void* values[] = {&shared, &nothing};
    launch(&kernel, 1, 1, 1, 1, 1, 1, 0, one, values, nullptr);

    kernel.symbol = fixed ? "_Z4lookPKfPf" : "_Z5writePfS_";
    void* packed[] = {shared, nullptr};
    size_t size = sizeof(packed);
    void* extra[] = {reinterpret_cast<void*>(1), packed, reinterpret_cast<void*>(2), &size,
                     nullptr};
    launch(&kernel, 1, 1, 1, 1, 1, 1, 0, two, nullptr, extra);
}

void registered_kernel() {
    void *shared = nullptr, *one = nullptr, *two = nullptr, *nothing = nullptr;
    cudaMalloc(&shared, kSize);
    cudaStreamCreateWithFlags(&one, 1);
    cudaStreamCreateWithFlags(&two, 1);
    SmallKernel kernel{"_Z5writePfS_", true};
    __cudaRegisterFunction(nullptr, &kernel, kernel.symbol, kernel.symbol);
    void* values[] = {&shared, &nothing};
    cudaLaunchKernel(&kernel, 1, 1, 1, 1, values, 0, one);
    cudaLaunchKernel(&kernel, 1, 1, 1, 1, values, 0, fixed ? one : two);
}

void describe(const char* what, void* symbol) {
    const char* error = dlerror();
    std::printf("%s: %s, %s\n", what, symbol != nullptr ? "found" : "null",
                error != nullptr ? std::strstr(error, "undefined symbol") : "no error");
}

// All that it prints must be the same with the recorder and without.
void unchanged() {
    describe("not loaded", dlsym(RTLD_DEFAULT, "cuStreamSynchronize"));
    void* library = driver();
    describe("loaded locally", dlsym(dlopen(nullptr, RTLD_NOW), "cuStreamSynchronize"));
    describe("no such function", dlsym(library, "cuEventRecord"));
    describe("the next", dlsym(RTLD_NEXT, "puts"));
    errno = EDOM;
    describe("on its handle", dlsym(library, "cuStreamSynchronize"));
    std::printf("errno %d\n", errno);
    std::printf("same %d\n", dlsym(library, "cuLaunchKernel") == dlsym(library, "cuLaunchKernel"));
    std::printf("variable %d\n", *static_cast<int*>(dlsym(library, "cuSomeVariable")));
    Dl_info place{};
    dladdr(dlsym(library, "cuInit"), &place);
    std::printf("file %s\n", place.dli_fname);
    using Future = double (*)(float, Large, long, double);
    const auto future = reinterpret_cast<Future>(dlsym(library, "cuFunctionOfTheFuture"));
    std::printf("result %f\n", future(0.5F, {{0, 0, 0, 0, 0, 0, 0, 20}}, 300, 0.25));
    std::printf("old version %d\n", entry_point("cuMemAlloc", 0, 3000)(nullptr, 1));
    int device = 0;
    entry_point("cuCtxGetDevice")(&device);
    entry_point("cuStreamWaitValue32");
}

void send_in_a_group() {
    void* library = dlopen("libnccl.so.2", RTLD_NOW);
    for (const char* name : {"ncclGroupStart", "ncclSend", "ncclGroupEnd"}) {
        reinterpret_cast<Function>(dlsym(library, name))();
    }
}

void in_the_global_scope() {
    dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    by_dlsym(RTLD_DEFAULT);
}

} // namespace

int main(int count, char** arguments) {
    fixed = count > 2;
    const std::map<std::string, void (*)()> programs = {
        {"handle", [] { by_dlsym(driver()); }},
        {"global", in_the_global_scope},
        {"entry_point", [] { by_entry_point(0); }},
        {"per_thread", [] { by_entry_point(2); }},
        {"first_version", by_first_version},
        {"short_sizes", [] { entry_point("cuMemFree", 0, 2000)(nullptr); }},
        {"runtime", through_the_runtime},
        {"function", [] { reused_handle(true); }},
        {"kernel", [] { reused_handle(false); }},
        {"registered", registered_kernel},
        {"unchanged", unchanged},
        {"collective", send_in_a_group},
    };
    programs.at(arguments[1])();
}
