#include "recorder/core/experiments.h"

#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "recorder/core/entry.h"

namespace hazard {
namespace {

constexpr std::size_t kMaxDueWaits = 16;

struct DueWait {
    QueueKind kind;
    Layer layer;
    Word handle;
};

thread_local DueWait due_waits[kMaxDueWaits];
thread_local std::size_t due_count = 0;

// One message each way. The answer is a single byte.
std::optional<bool> ask(const std::string& path, const std::string& question) {
    sockaddr_un address{AF_UNIX, {}};
    path.copy(address.sun_path, sizeof(address.sun_path) - 1);
    const int channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    const auto* peer = reinterpret_cast<const sockaddr*>(&address);
    char answer = 0;
    const bool answered =
        TEMP_FAILURE_RETRY(connect(channel, peer, sizeof(address))) == 0 &&
        TEMP_FAILURE_RETRY(send(channel, question.data(), question.size(), MSG_NOSIGNAL)) > 0 &&
        TEMP_FAILURE_RETRY(recv(channel, &answer, 1, 0)) == 1;
    close(channel);
    return answered ? std::optional(answer != 0) : std::nullopt;
}

// It goes through the hooks, so it is recorded like any other wait.
void make_wait(const DueWait& wait, bool through_driver) {
    if (wait.kind == QueueKind::Backend) {
        ggml_api().layout.call(reinterpret_cast<void*>(wait.handle), ggml::Slot::Synchronize,
                               {{wait.handle}});
        return;
    }
    const char* device = through_driver ? "Ctx" : "Device";
    const char* scope = wait.kind == QueueKind::Branch ? device : "Stream";
    const std::string prefix = through_driver ? "cu" : backend_name(wait.layer);
    const std::string name = prefix + scope + "Synchronize";
    if (void* synchronize = dlsym(RTLD_DEFAULT, name.c_str())) {
        Arguments{{wait.handle}}.forward(reinterpret_cast<AnyFunction>(synchronize));
    }
}

[[gnu::cold]] void make_due_waits(bool through_driver) {
    const std::vector<DueWait> waits(due_waits, due_waits + due_count);
    due_count = 0;
    for (const DueWait& wait : waits) {
        make_wait(wait, through_driver);
    }
}

} // namespace

Experiments::Experiments(Spool& spool, StackTable& stacks)
    : spool_(spool), stacks_(stacks),
      count_call_(std::getenv("HAZARD_TRACE_HOLDS") != nullptr ? hazard_simulator_count_call
                                                               : nullptr),
      inserter_(text_or_empty(std::getenv("HAZARD_TRACE_WAIT_AFTER"))),
      ignorer_(text_or_empty(std::getenv("HAZARD_TRACE_WITHOUT_WAIT"))) {}

// Only the launcher can name the functions in a stack. It is asked once about each.
bool Experiments::ask_launcher(Operation operation, const std::string& launcher) {
    std::string question = packed(IdRecord{static_cast<StackId>(operation)});
    stacks_.describe_current(question);
    const std::optional<bool> answer = ask(launcher, question);
    if (!answer) {
        spool_.gap(gaps::kLost, "--wait-after or --without-wait could not reach hazard-trace, and "
                                "may have missed a wait");
    }
    return answer.value_or(false);
}

bool Experiments::is_picked(Operation operation, const std::string& launcher) {
    Fingerprint site = stacks_.identify_current();
    site.add(static_cast<std::uint64_t>(operation), 0);
    const auto [answer, is_new] = answers_.try_emplace(site, false);
    if (is_new) {
        answer->second = ask_launcher(operation, launcher);
    }
    return answer->second;
}

void Experiments::wait_later(const Queue& queue) {
    if (due_count < kMaxDueWaits) {
        const Layer layer = queue.backend == backend_name(Layer::Hip) ? Layer::Hip : Layer::Cuda;
        due_waits[due_count++] = {queue.kind, layer, queue.handle};
    }
}

void insert_due_waits(bool through_driver) {
    if (due_count != 0 && !CallScope::is_open()) {
        make_due_waits(through_driver);
    }
}

} // namespace hazard
