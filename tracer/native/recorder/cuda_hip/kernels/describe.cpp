#include "recorder/cuda_hip/kernels/describe.h"

#include <dlfcn.h>

#include "recorder/core/entry.h"
#include "recorder/cuda_hip/driver.h"
#include "recorder/cuda_hip/kernels/images.h"
#include "recorder/cuda_hip/kernels/signature.h"

namespace hazard::kernels {
namespace {

using runtime::DriverFunction;

constexpr int kInvalidValue = 1;

// A launch takes a function or a kernel, and the driver has a set of questions for each.
struct Questions {
    DriverFunction name;
    DriverFunction parameter;
};

Questions about_functions{DriverFunction("cuFuncGetName"), DriverFunction("cuFuncGetParamInfo")};
Questions about_kernels{DriverFunction("cuKernelGetName"), DriverFunction("cuKernelGetParamInfo")};

struct Answer {
    Questions* questions = nullptr;
    const char* symbol = nullptr;
};

Answer ask_for_symbol(Word handle) {
    for (Questions* questions : {&about_functions, &about_kernels}) {
        const char* symbol = nullptr;
        if (handle != 0 && questions->name(to_word(&symbol), handle) && symbol != nullptr) {
            return {questions, symbol};
        }
    }
    return {};
}

// The driver does not say how many there are, but for calling the next index invalid. At the
// first index that may as well be a refusal to answer, so the kernel's name has to agree.
Description ask_driver(Word handle) {
    const Answer answer = ask_for_symbol(handle);
    if (answer.symbol == nullptr) {
        return {};
    }
    Layout layout;
    for (Parameter next; layout.size() < kMostParameters; layout.push_back(next)) {
        const int status = answer.questions->parameter.status_of(
            handle, layout.size(), to_word(&next.offset), to_word(&next.size));
        if (status == kInvalidValue &&
            (!layout.empty() || read_signature(answer.symbol).takes_nothing)) {
            return {answer.symbol, true, layout};
        }
        if (status != 0) {
            break;
        }
    }
    return {answer.symbol};
}

// The runtime's own form of the questions would leave the refusal as its last error. This call
// fails only where the launch is about to. A handle that the runtime was not seen to make is 0.
Word drivers_handle(const RuntimeFunction& launcher, Word handle, const Kernel& kernel,
                    const void* runtime) {
    if (launcher.api == Api::Driver || handle != kernel.host_function) {
        const bool was_seen = kernel.host_function != 0 || !kernel.symbol.empty();
        return launcher.api == Api::Driver || was_seen ? handle : 0;
    }
    Word function = 0;
    runtime::ask_runtime(runtime, "cudaGetFuncBySymbol", {{to_word(&function), handle}});
    return function;
}

std::shared_ptr<const Layouts> layouts_of(LoadedImage& image) {
    std::shared_ptr<const Layouts> layouts;
    with_recorder([&](Recorder&) { layouts = image.layouts; });
    if (layouts == nullptr) {
        layouts = std::make_shared<const Layouts>(read_layouts(Image(image.address)));
        with_recorder([&](Recorder&) { image.layouts = layouts; });
    }
    return layouts;
}

Description read_from_image(const Kernel& kernel) {
    Description description{kernel.symbol};
    try {
        if (kernel.static_symbol != nullptr) {
            description.symbol = Image(kernel.static_symbol).text();
        }
    } catch (const Unreadable&) {
        return description; // Its library has been unloaded.
    }
    if (kernel.image != nullptr) {
        const std::shared_ptr<const Layouts> layouts = layouts_of(*kernel.image);
        if (const auto found = layouts->find(description.symbol); found != layouts->end()) {
            return {description.symbol, true, found->second};
        }
    }
    return description;
}

void name_parameters(Description& description, std::set<std::string>& names) {
    const Signature signature = read_signature(description.symbol);
    const bool agrees = signature.points_to_const.size() == description.layout.size();
    for (std::size_t index = 0; index < description.layout.size(); ++index) {
        Parameter& parameter = description.layout[index];
        parameter.is_read_only |= agrees && signature.points_to_const[index];
        if (parameter.size >= sizeof(Word)) {
            const std::string number = std::to_string(index + 1);
            parameter.name = *names.insert("argument " + number + " of " + signature.name).first;
        }
    }
}

// A static cudart loads and unloads through calls that are not seen, so a handle can be reused.
bool is_current(const RuntimeFunction& launcher, Word handle, const Description& description) {
    if (handles_are_followed(launcher) || !driver_knows_layouts(launcher.layer)) {
        return true;
    }
    const char* symbol = ask_for_symbol(handle).symbol;
    return symbol == nullptr || description.symbol == symbol;
}

std::shared_ptr<const Description> examine(const RuntimeFunction& launcher, Word handle,
                                           const void* runtime) {
    Kernel kernel;
    with_recorder([&](Recorder& recorder) { kernel = recorder.kernels.kernels[handle]; });
    auto description = std::make_shared<Description>();
    if (driver_knows_layouts(launcher.layer)) {
        *description = ask_driver(drivers_handle(launcher, handle, kernel, runtime));
    }
    if (!description->is_known && (kernel.image != nullptr || description->symbol.empty())) {
        *description = read_from_image(kernel);
    }
    with_recorder([&](Recorder& recorder) {
        if (!description->is_known) {
            recorder.spool.gap(gaps::kKernels,
                               "the parameters of some kernels are not known, so what "
                               "those read and write is not checked");
        }
        name_parameters(*description, recorder.kernels.names);
        recorder.kernels.kernels[handle].description = description;
    });
    return description;
}

} // namespace

bool driver_knows_layouts(Layer layer) {
    return layer == Layer::Cuda && about_functions.parameter.exists();
}

std::shared_ptr<const Description> describe(const RuntimeFunction& launcher, Word handle,
                                            const void* runtime) {
    std::shared_ptr<const Description> known;
    bool is_recorded = false;
    with_recorder([&](Recorder& recorder) {
        known = recorder.kernels.kernels[handle].description;
        is_recorded = true;
    });
    if (!is_recorded || (known != nullptr && is_current(launcher, handle, *known))) {
        return known;
    }
    try {
        return examine(launcher, handle, runtime);
    } catch (const std::bad_alloc&) {
        with_recorder([](Recorder& recorder) { recorder.spool.abandon(); });
        return nullptr;
    }
}

} // namespace hazard::kernels
