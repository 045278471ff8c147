// The all-reduce of tensor parallelism. ggml's meta backend fetches it by name, outside every
// interface table. However a backend does it, it is one operation on each queue that takes part.
#include "recorder/ggml/accesses.h"
#include "recorder/ggml/hooks.h"
#include "recorder/ggml/thunks.h"

namespace hazard {
namespace {

// Used under the recorder's lock, and never destroyed.
std::unordered_map<Word, std::vector<ggml::Backend*>>& communicators() {
    static auto* known = new std::unordered_map<Word, std::vector<ggml::Backend*>>;
    return *known;
}

Word on_new_communicator(const Arguments& arguments, AnyFunction original) {
    const Word communicator = arguments.forward(original);
    ggml::Backend** backends = arguments.pointer<ggml::Backend*>(0);
    with_recorder([&](Recorder&) {
        communicators()[communicator].assign(backends, backends + arguments.words[1]);
    });
    return communicator;
}

// One part for each backend, which reads and writes that backend's tensor.
std::vector<Work> describe_parts(Recorder& recorder, const Arguments& arguments) {
    const std::vector<ggml::Backend*>& backends = communicators()[arguments.words[0]];
    if (backends.empty()) {
        recorder.spool.gap(gaps::kUnrecorded, "an all-reduce between processes is not recorded");
    }
    std::vector<Work> parts;
    for (std::size_t index = 0; index < backends.size(); ++index) {
        const ggml::Tensor& tensor = *arguments.pointer<ggml::Tensor*>(1)[index];
        if (Queue* queue = recorder.queues.find(backends[index])) {
            Work& part = parts.emplace_back(Work{Operation::AllReduce, Form::Single, queue});
            AccessBuilder(recorder, part).add_copy(tensor, tensor);
        }
    }
    return parts;
}

void commit_parts(Recorder& recorder, std::vector<Work>& parts) {
    EventNumber first = 0;
    for (Work& part : parts) {
        part.queue = working_queue(recorder, *part.queue);
        part.first_part = first;
        // Without data there is nothing to reduce, and so nobody waits for anybody.
        if (part.queue != nullptr && !part.accesses.empty()) {
            const EventNumber number = recorder.commit(part, kGgmlCall);
            first = first != 0 ? first : number;
        }
    }
}

Word on_all_reduce(const Arguments& arguments, AnyFunction original) {
    const CallScope scope;
    Work whole{Operation::AllReduce};
    GgmlCallScope steps;
    std::vector<Work> parts;
    with_recorder([&](Recorder& recorder) {
        parts = describe_parts(recorder, arguments);
        for (const Work& part : parts) {
            recorder.prepare(part);
        }
        // With no accesses of its own, this keeps the copies and kernels inside off the record.
        steps.attach(whole);
    });
    const Word result = arguments.forward(original);
    if (returned_true(result)) {
        with_recorder([&](Recorder& recorder) { commit_parts(recorder, parts); });
    }
    return result;
}

} // namespace

Word find_procedure(const Arguments& arguments, AnyFunction original) {
    Word procedure = arguments.forward(original);
    const std::string_view name = procedure != 0 ? arguments.pointer<char>(1) : "";
    const SlotHook hook = name == "ggml_backend_comm_init"               ? on_new_communicator
                          : name == "ggml_backend_comm_allreduce_tensor" ? on_all_reduce
                                                                         : nullptr;
    if (hook != nullptr) {
        with_recorder([&](Recorder& recorder) { procedure = hooked(recorder, procedure, hook); });
    }
    return procedure;
}

} // namespace hazard
