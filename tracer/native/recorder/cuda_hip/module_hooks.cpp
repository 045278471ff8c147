// The loading of device code, and the handles that are made for its kernels and variables.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/kernels/describe.h"
#include "recorder/cuda_hip/kernels/images.h"
#include "recorder/cuda_hip/kernels/signature.h"

namespace hazard::runtime {
namespace {

using kernels::KernelTable;
using kernels::Layouts;
using kernels::LoadedImage;

// A program's constructors register kernels whether or not it goes on to use a GPU, so this starts
// no segment. A kernel that is missing for want of memory becomes a gap at its launch.
template <class Action> void with_kernels(Action action) noexcept {
    const RecorderLock lock;
    try {
        if (Recorder* recorder = lock.get()) {
            action(recorder->kernels);
        }
    } catch (const std::bad_alloc&) {
    }
}

Layouts read_file(const char* path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status{};
    const std::size_t size =
        fstat(file, &status) == 0 ? static_cast<std::size_t>(status.st_size) : 0;
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (start == MAP_FAILED) {
        return {};
    }
    const std::shared_ptr<void> mapping(start, [size](void* pages) { munmap(pages, size); });
    return kernels::read_layouts(kernels::Image(static_cast<const char*>(start), size));
}

// The program may free its image once the call returns, so it is read at once.
template <class Read> void load(RuntimeCall& call, Read read) {
    if (!call.forward()) {
        return;
    }
    const int saved_errno = errno;
    std::shared_ptr<LoadedImage> image;
    try {
        if (!kernels::driver_knows_layouts(call.function.layer)) {
            const auto layouts = std::make_shared<const Layouts>(read(call.pointer<char>(1)));
            image = std::make_shared<LoadedImage>(LoadedImage{nullptr, layouts});
        }
    } catch (const std::bad_alloc&) {
    }
    errno = saved_errno;
    with_kernels([&](KernelTable& table) { table.images[call.result(0)] = image; });
}

} // namespace

// It returns the handle, not a status.
void register_image(RuntimeCall& call) {
    call.forward();
    with_kernels([&](KernelTable& table) {
        table.images[call.returned()] =
            std::make_shared<LoadedImage>(LoadedImage{call.pointer<char>(0)});
    });
}

void register_kernel(RuntimeCall& call) {
    call.forward();
    with_kernels([&](KernelTable& table) {
        const Word function = call.words[1];
        table.kernels[function] = {table.images[call.words[0]], function, call.pointer<char>(3)};
    });
}

void register_variable(RuntimeCall& call) {
    call.forward();
    with_kernels([&](KernelTable& table) {
        table.variables[call.words[1]] = kernels::variable_name(call.pointer<char>(3));
    });
}

void load_image(RuntimeCall& call) {
    load(call, [](const char* image) { return kernels::read_layouts(kernels::Image(image)); });
}

void load_image_file(RuntimeCall& call) {
    load(call, read_file);
}

void alias_image(RuntimeCall& call) {
    if (call.forward()) {
        with_kernels([&](KernelTable& table) {
            table.images[call.result(0)] = table.images[call.words[1]];
        });
    }
}

void unload_image(RuntimeCall& call) {
    with_kernels([&](KernelTable& table) {
        const auto unloaded = table.images.extract(call.words[0]);
        auto& known = table.kernels;
        for (auto entry = known.begin(); unloaded && unloaded.mapped() && entry != known.end();) {
            entry = entry->second.image == unloaded.mapped() ? known.erase(entry) : ++entry;
        }
    });
    call.forward();
}

void find_kernel(RuntimeCall& call) {
    if (call.forward()) {
        with_kernels([&](KernelTable& table) {
            const char* symbol = call.pointer<char>(2);
            table.kernels[call.result(0)] = {table.images[call.words[1]], 0, nullptr, symbol};
        });
    }
}

// Some programs ask again before each launch, so what is known of the alias is kept.
void alias_kernel(RuntimeCall& call) {
    if (call.forward()) {
        with_kernels([&](KernelTable& table) {
            const kernels::Kernel& named = table.kernels[call.words[1]];
            kernels::Kernel& alias = table.kernels[call.result(0)];
            if (alias.image != named.image || alias.static_symbol != named.static_symbol ||
                alias.symbol != named.symbol) {
                alias = named;
            }
        });
    }
}

} // namespace hazard::runtime
