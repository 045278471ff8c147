// Finds out where a kernel has its parameters: from the driver, else from its image. Use none of
// this under the recorder's lock.
#pragma once

#include "recorder/cuda_hip/kernels/ptx_file.h"
#include "recorder/cuda_hip/kernels/signature.h"
#include "recorder/cuda_hip/queries.h"

namespace hazard::kernels {

// A launch takes a function or a kernel, and the driver has a pair of questions for each.
struct KernelQuestions {
    DriverFunction name;
    DriverFunction parameter;
};

inline KernelQuestions kernel_questions[] = {
    {DriverFunction("cuFuncGetName"), DriverFunction("cuFuncGetParamInfo")},
    {DriverFunction("cuKernelGetName"), DriverFunction("cuKernelGetParamInfo")},
};

// Whether the driver can be asked for a kernel's parameters, so that no image need be read.
inline bool driver_knows_parameters(const RuntimeCall& call) {
    return !call.is_hip() && kernel_questions[0].parameter.get() != nullptr;
}

// Returns the handle's symbol, and the question for its parameters. Both are null if it has none.
inline std::pair<const char*, DriverFunction*> ask_for_symbol(Word handle) {
    for (KernelQuestions& ask : kernel_questions) {
        const char* symbol = nullptr;
        if (handle != 0 && ask.name(to_word(&symbol), handle) && symbol != nullptr) {
            return {symbol, &ask.parameter};
        }
    }
    return {};
}

// The driver gives no count of parameters: the first index past them is an invalid value. At index
// 0 that may also be a refusal to answer, so the kernel's name must agree that it has none.
inline Description ask_driver(Word handle) {
    constexpr int kInvalidValue = 1;
    const auto [symbol, question] = ask_for_symbol(handle);
    if (symbol == nullptr) {
        return {};
    }
    Parameters parameters;
    int status = 0;
    for (Parameter next; parameters.size() < kMostParameters; parameters.push_back(next)) {
        status = status_of(question->get(), handle, parameters.size(), to_word(&next.offset),
                           to_word(&next.size));
        if (status != 0) {
            break;
        }
    }
    const bool is_whole =
        status == kInvalidValue && (!parameters.empty() || read_signature(symbol).takes_nothing);
    return is_whole ? Description{symbol, true, parameters} : Description{symbol};
}

// Returns the driver's handle for a launch's kernel; 0 for one that the runtime was not seen to
// make. The driver is asked because the runtime would keep a refusal as its last error.
// cudaGetFuncBySymbol fails only where the launch is about to.
inline Word drivers_handle(const RuntimeCall& call, Word handle, const Kernel& kernel) {
    thread_local LibraryFunction get_function("cudaGetFuncBySymbol", nullptr);
    if (call.function->is_driver || handle != kernel.host_function) {
        const bool was_seen = kernel.host_function != 0 || !kernel.symbol.empty();
        return call.function->is_driver || was_seen ? handle : 0;
    }
    Word function = 0;
    get_function(call, to_word(&function), handle);
    return function;
}

// Empty if its library has been unloaded.
inline std::string registered_symbol(const Kernel& kernel) {
    try {
        return kernel.static_symbol != nullptr ? Image(kernel.static_symbol).text() : kernel.symbol;
    } catch (const Unreadable&) {
        return "";
    }
}

inline KeptPtx keep_ptx(const Image& image) {
    const auto [record, other_generations] = is_recording() ? find_ptx(image) : FoundPtx{};
    return {record.empty() ? "" : unlocked_recorder().spool.keep_ptx(record), other_generations};
}

// What an image keeps in `field`. If that is empty, `read` fills it, without the recorder's lock.
template <class Field, class Read> Field read_once(Field& field, Read read) {
    Field value;
    with_recorder([&](Recorder&) { value = field; });
    if (!value) {
        value = read();
        with_recorder([&](Recorder&) { field = value; });
    }
    return value;
}

// Whether the current GPU runs that PTX, or machine code of the same generation.
inline bool describes_this_gpu(const KeptPtx& ptx) {
    constexpr Word kMajorCapability = 75;
    static DriverFunction get_attribute("cuDeviceGetAttribute");
    const auto device = static_cast<Word>(current_device(Layer::Cuda));
    unsigned generation = 0;
    return ptx.other_generations.none() ||
           (get_attribute(to_word(&generation), kMajorCapability, device) &&
            (generation >= ptx.other_generations.size() || !ptx.other_generations[generation]));
}

inline Description read_from_image(const Kernel& kernel) {
    const std::string symbol = registered_symbol(kernel);
    if (kernel.image == nullptr) {
        return {symbol};
    }
    const auto all = read_once(kernel.image->kernels, [&] {
        return std::make_shared<ImageKernels>(read_kernels(Image(kernel.image->address)));
    });
    const auto found = all->find(symbol);
    return found != all->end() ? Description{symbol, true, found->second} : Description{symbol};
}

inline void name_parameters(Description& description, std::set<std::string>& names) {
    const Signature signature = read_signature(description.symbol);
    description.name = signature.name;
    const bool agrees = signature.points_to_const.size() == description.parameters.size();
    for (std::size_t index = 0; index < description.parameters.size(); ++index) {
        Parameter& parameter = description.parameters[index];
        parameter.is_read_only |= agrees && signature.points_to_const[index];
        if (parameter.size >= sizeof(Word)) {
            const std::string number = std::to_string(index + 1);
            parameter.name = *names.insert("argument " + number + " of " + signature.name).first;
        }
    }
}

[[gnu::noinline]] inline std::shared_ptr<const Description> examine(const RuntimeCall& call,
                                                                    Word handle) {
    std::optional<Kernel> kernel;
    with_recorder([&](Recorder& recorder) { kernel = recorder.kernels.kernels[handle]; });
    if (!kernel) {
        return nullptr;
    }
    const auto description = std::make_shared<Description>();
    if (driver_knows_parameters(call)) {
        *description = ask_driver(drivers_handle(call, handle, *kernel));
    }
    if (!description->is_known && (kernel->image != nullptr || description->symbol.empty())) {
        *description = read_from_image(*kernel);
    }
    // A handle may have been reused for a kernel of another image.
    if (kernel->image != nullptr && !call.is_hip() &&
        description->symbol == registered_symbol(*kernel)) {
        LoadedImage& image = *kernel->image;
        description->image = image.number;
        description->ptx = *read_once(image.ptx, [&] { return keep_ptx(Image(image.address)); });
    }
    with_recorder([&](Recorder& recorder) {
        description->number = ++recorder.kernels.last_number;
        name_parameters(*description, recorder.kernels.names);
        recorder.kernels.kernels[handle].description = description;
    });
    return description;
}

// Returns what is known of the kernel that `call` launches. Null only if nothing is being recorded.
inline std::shared_ptr<const Description> describe(const RuntimeCall& call, Word handle) {
    std::shared_ptr<const Description> known;
    with_recorder(
        [&](Recorder& recorder) { known = recorder.kernels.kernels[handle].description; });
    // A static cudart loads and unloads through calls that are not seen, so a handle can be reused.
    const bool may_be_reused = known && call.function->is_driver && driver_knows_parameters(call);
    const char* symbol = may_be_reused ? ask_for_symbol(handle).first : nullptr;
    if (known == nullptr || (symbol != nullptr && known->symbol != symbol)) {
        const int saved_errno = errno;
        abandon_if_out_of_memory([&] { known = examine(call, handle); });
        errno = saved_errno;
    }
    return known;
}

} // namespace hazard::kernels
