#include "recorder/pytorch/attach.h"

#include <tuple>

#include "recorder/cuda_hip/work.h"
#include "recorder/pytorch/backward.h"
#include "recorder/pytorch/operator_call.h"
#include "recorder/pytorch/probe.h"
#include "recorder/pytorch/python_operators.h"
#include "recorder/pytorch/watchdog.h"

namespace hazard::pytorch {
namespace {

std::atomic<bool> has_tried_to_attach{false};
std::atomic<bool> is_attached{false};

bool follows_torch() {
    return is_attached.load(std::memory_order_acquire) && is_recording();
}

std::unique_ptr<ObserverContext> start_operator(const RecordFunction& record) {
    std::unique_ptr<ObserverContext> call;
    if (const FunctionSchema* schema = follows_torch() ? torch_abi.schema(record) : nullptr) {
        abandon_if_out_of_memory(
            [&] { call = std::make_unique<OperatorCall>(*schema, torch_abi.inputs(record)); });
    }
    return call;
}

void end_operator(const RecordFunction& record, ObserverContext* call) {
    if (call != nullptr) {
        abandon_if_out_of_memory(
            [&] { static_cast<OperatorCall*>(call)->finish(torch_abi.outputs(record)); });
    }
}

void attach_to_torch() {
    if (std::getenv("HAZARD_TRACE_NO_TORCH") != nullptr || !is_recording() ||
        has_tried_to_attach.exchange(true)) {
        return;
    }
    const guards::Pause pause;
    const char* problem = "libtorch_cuda.so";
    for (const char* name : {"libtorch_cuda.so", "libtorch_hip.so"}) {
        void* library = problem != nullptr ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
        problem = library != nullptr ? AbiProbe::run(library) : problem;
    }
    dlerror();
    if (problem != nullptr) {
        state_gap(gaps::kTorch, std::string("this build of PyTorch is not understood (") + problem +
                                    " is missing or not as expected), so the accesses of its "
                                    "operators are guessed from their kernels' arguments");
        return;
    }
    // A forked child, such as a data loader's worker, cannot use its parent's streams.
    pthread_atfork(nullptr, nullptr, [] { has_pinned_memory = false; });
    torch_abi.add_callback({start_operator, end_operator});
    is_attached = true;
    dispatch_python_operators();
}

// The size is negative for a free.
void note_block(const char* start, std::int64_t size, std::int8_t device) {
    CachedBlock block{start, static_cast<std::uint64_t>(std::abs(size)), 0};
    if (size > 0) {
        torch_abi.current_stream(device, &block.stream);
    }
    with_recorder([&](Recorder& recorder) {
        if (size > 0) {
            cached_blocks().add(block);
            if (OperatorCall* call = OperatorCall::current()) {
                call->add_block(block);
            }
        } else if (cached_blocks().remove(start)) {
            watchdog_queries().record_all(recorder);
            note_block_free(recorder, {start, block.size, Mode::Free, Side::Device});
        }
    });
}

// Keeps this thread's stack for as long as it waits for a backward pass.
class BackwardWait {
  public:
    BackwardWait() {
        if (follows_torch() && !is_autograd_thread()) {
            with_recorder([&](Recorder& recorder) {
                stack_ = recorder.save_stack();
                waiting_for_backward().push_back(&stack_);
            });
        }
    }

    ~BackwardWait() {
        if (const RecorderLock lock; lock.get() != nullptr) {
            auto& stacks = waiting_for_backward();
            stacks.erase(std::remove(stacks.begin(), stacks.end(), &stack_), stacks.end());
        }
    }

  private:
    SavedStack stack_;
};

} // namespace

void attach_if_caller(const void* caller) {
    if (!has_tried_to_attach && can_list_modules() &&
        starts_with(file_name_at(caller), "libc10_")) {
        abandon_if_out_of_memory(attach_to_torch);
    }
}

bool accounts_for_library_call(const char* function) {
    const auto has_any = [&](std::initializer_list<const char*> parts) {
        return std::any_of(parts.begin(), parts.end(), [&](const char* part) {
            return std::strstr(function, part) != nullptr;
        });
    };
    if (!runtime::is_inside_known_operator() || runtime::is_inside_runtime ||
        !has_any({"blas", "dnn", "miopen", "fft", "solver", "sparse"})) {
        return false;
    }
    if (!has_any({"Get", "Set", "Create", "Destroy", "Init", "Finalize", "Plan", "ufferSize"})) {
        const RuntimeFunction called(function, function[0] == 'c' ? Layer::Cuda : Layer::Hip);
        Word stream = 0;
        torch_abi.current_stream(current_device(called.layer), &stream);
        with_recorder([&](Recorder& recorder) {
            OperatorCall::current()->add_launch(recorder, recorder.streams.resolve(called, stream),
                                                called.layer, {});
        });
    }
    return true;
}

bool is_watchdog_thread() {
    thread_local const bool is_named_so = is_thread_named("pt_nccl_watchdg");
    return is_named_so && is_attached;
}

struct TorchDevice {
    std::int8_t type;
    std::int8_t index;
};

// c10::reportMemoryUsageToProfiler. The caching allocator calls it for each block, in and out.
HAZARD_EXPORT void _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(
    const char* start, std::int64_t size, Word allocated, Word reserved, TorchDevice device) {
    static HiddenFunction hidden(__func__);
    if (device.type != kCpuDevice) {
        abandon_if_out_of_memory([] { has_tried_to_attach ? void() : attach_to_torch(); });
        if (follows_torch()) {
            note_block(start, size, device.index);
        }
    }
    using Report = void (*)(const char*, std::int64_t, Word, Word, TorchDevice);
    if (const Word report = to_word(hidden.resolve(__builtin_return_address(0)))) {
        reinterpret_cast<Report>(report)(start, size, allocated, reserved, device);
    }
}

// Returned as a std::vector is, and passed on untouched.
struct Gradients {
    Word words[3];
    ~Gradients() {}
};

[[gnu::noinline]] static Gradients run_backward(HiddenFunction& hidden, const Arguments& arguments,
                                                const void* caller) {
    const Word execute = to_word(hidden.resolve(caller));
    const BackwardWait wait;
    return std::apply(reinterpret_cast<Gradients (*)(HAZARD_ANY_PARAMETERS)>(execute),
                      arguments.words);
}

// torch::autograd::Engine::execute.
HAZARD_EXPORT Gradients
_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_(
    HAZARD_ANY_PARAMETERS) {
    static HiddenFunction hidden(__func__);
    return run_backward(hidden, HAZARD_ANY_ARGUMENTS, __builtin_return_address(0));
}

} // namespace hazard::pytorch
