// PyTorch 2.14 calls the operators of torch.library.custom_op by a shortcut that passes no
// callback. This uses its own switch to send them through the dispatcher, as earlier releases do.
#pragma once

#include <dlfcn.h>

namespace hazard::pytorch {

constexpr const char* kSwitchOffShortcut = R"(exec('''
try:
    from sys import modules
    if hasattr(modules["torch._ops"].OpOverload, "_can_enable_pyobj_dispatch"):
        modules["torch._ops"].OpOverload._can_enable_pyobj_dispatch = lambda self: False
        for defined in list(modules["torch._library.custom_ops"].OPDEFS.values()):
            defined._opoverload._enable_pyobj_dispatch(False)
except Exception:
    pass
''', {}))";

// The interpreter does it between two instructions of its main thread, so no lock is taken here.
inline void dispatch_python_operators() {
    using PendingCall = int (*)(void*);
    const auto is_running = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "Py_IsInitialized"));
    const auto add_call =
        reinterpret_cast<int (*)(PendingCall, void*)>(dlsym(RTLD_DEFAULT, "Py_AddPendingCall"));
    void* const run_text = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
    const PendingCall call = [](void* run) {
        reinterpret_cast<int (*)(const char*, void*)>(run)(kSwitchOffShortcut, nullptr);
        return 0;
    };
    if (is_running != nullptr && add_call != nullptr && run_text != nullptr && is_running() != 0) {
        add_call(call, run_text);
    }
    dlerror();
}

} // namespace hazard::pytorch
