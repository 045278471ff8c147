// The loading of device code, and the handles that are made for its kernels and variables.
#pragma once

#include <sys/mman.h>
#include <sys/stat.h>

#include "recorder/cuda_hip/kernels/describe.h"
#include "recorder/support/open_file.h"

namespace hazard::runtime {

using kernels::KernelTable;
using kernels::LoadedImage;

// A program's constructors register kernels whether or not it goes on to use a GPU, so this starts
// no segment. A kernel that is missing for want of memory becomes a gap at its launch.
template <class Update> void update_kernels(const RuntimeCall& call, Update update) noexcept {
    const RecorderLock lock;
    try {
        if (Recorder* recorder = lock.get()) {
            update(recorder->kernels, call);
        }
    } catch (const std::bad_alloc&) {
    }
}

// For the compilers' calls, which return no status.
template <class Update> void after_registering(RuntimeCall& call, Update update) {
    call.forward();
    update_kernels(call, update);
}

template <class Update> void after_finding(RuntimeCall& call, Update update) {
    if (call.forward()) {
        update_kernels(call, update);
    }
}

inline void register_image(KernelTable& table, const RuntimeCall& call) {
    table.add_image(call.returned, {call.pointer(0)});
}

inline void register_kernel(KernelTable& table, const RuntimeCall& call) {
    table.kernels[call.words[1]] = {table.images[call.words[0]], call.words[1], call.pointer(3)};
}

inline kernels::Variable variable_of(KernelTable& table, Word image, const std::string& symbol) {
    const std::shared_ptr<LoadedImage>& loaded = table.images[image];
    return {kernels::variable_name(symbol),
            loaded != nullptr ? std::to_string(loaded->number) + " " + symbol : ""};
}

inline void register_variable(KernelTable& table, const RuntimeCall& call) {
    table.variables[call.words[1]] = variable_of(table, call.words[0], call.pointer(3));
}

inline void alias_image(KernelTable& table, const RuntimeCall& call) {
    table.images[call.result(0)] = table.images[call.words[1]];
}

inline void find_kernel(KernelTable& table, const RuntimeCall& call) {
    table.kernels[call.result(0)] = {table.images[call.words[1]], 0, nullptr, call.pointer(2)};
}

// Some programs ask again before each launch, so what is known of the alias is kept.
inline void alias_kernel(KernelTable& table, const RuntimeCall& call) {
    const kernels::Kernel& named = table.kernels[call.words[1]];
    kernels::Kernel& alias = table.kernels[call.result(0)];
    if (alias.image != named.image || alias.static_symbol != named.static_symbol ||
        alias.symbol != named.symbol) {
        alias = named;
    }
}

inline LoadedImage read_image(const RuntimeCall& call, const kernels::Image& image) {
    LoadedImage loaded;
    loaded.kernels = std::make_shared<kernels::ImageKernels>(
        kernels::driver_knows_parameters(call) ? kernels::ImageKernels() : read_kernels(image));
    loaded.ptx = call.is_hip() ? kernels::KeptPtx{} : keep_ptx(image);
    return loaded;
}

inline LoadedImage read_image_in_memory(const RuntimeCall& call) {
    return read_image(call, kernels::Image(call.pointer(1)));
}

inline LoadedImage read_image_file(const RuntimeCall& call) {
    const OpenFile file(call.pointer(1), O_RDONLY | O_NONBLOCK);
    struct stat status{};
    const auto size =
        static_cast<std::size_t>(fstat(file.descriptor, &status) == 0 ? status.st_size : 0);
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
    if (start == MAP_FAILED) {
        return {};
    }
    const std::shared_ptr<void> mapping(start, [size](void* pages) { munmap(pages, size); });
    return read_image(call, kernels::Image(static_cast<const char*>(start), size));
}

// The program may free its image once the call returns, so it is read at once.
inline void load_image(RuntimeCall& call, LoadedImage (*read)(const RuntimeCall&)) {
    if (!call.forward()) {
        return;
    }
    const int saved_errno = errno;
    LoadedImage image;
    try {
        image = read(call);
    } catch (const std::bad_alloc&) {
    }
    errno = saved_errno;
    update_kernels(call,
                   [&](KernelTable& table, auto&) { table.add_image(call.result(0), image); });
}

inline void unload_image(RuntimeCall& call) {
    update_kernels(call, [&](KernelTable& table, auto&) {
        const auto unloaded = table.images.extract(call.words[0]);
        auto& known = table.kernels;
        for (auto entry = known.begin(); unloaded && unloaded.mapped() && entry != known.end();) {
            entry = entry->second.image == unloaded.mapped() ? known.erase(entry) : ++entry;
        }
    });
    call.forward();
}

} // namespace hazard::runtime
