// The hooks that functions.def binds to CUDA's and HIP's functions. Each makes its call once.
#pragma once

#include "recorder/cuda_hip/call.h"

namespace hazard::runtime {

// stream_hooks.cpp
void set_device(RuntimeCall& call);
void synchronize_device(RuntimeCall& call);
void reset_device(RuntimeCall& call);
void set_device_flags(RuntimeCall& call);
void create_stream(RuntimeCall& call);
void create_stream_with_flags(RuntimeCall& call);
void destroy_stream(RuntimeCall& call);
void synchronize_stream(RuntimeCall& call);
void query_stream(RuntimeCall& call);
void create_event(RuntimeCall& call);
void destroy_event(RuntimeCall& call);
void record_event(RuntimeCall& call);
void record_event_with_flags(RuntimeCall& call);
void wait_for_event(RuntimeCall& call);
void synchronize_event(RuntimeCall& call);
void query_event(RuntimeCall& call);
void time_events(RuntimeCall& call);

// context_hooks.cpp
void create_context(RuntimeCall& call);
void switch_context(RuntimeCall& call);
void destroy_context(RuntimeCall& call);
void reset_primary_context(RuntimeCall& call);
void synchronize_context(RuntimeCall& call);

// lookup_hooks.cpp
enum class LookupForm { WithVersion, WithoutVersion };
void look_up(RuntimeCall& call, LookupForm form);

// module_hooks.cpp
void register_image(RuntimeCall& call);
void register_kernel(RuntimeCall& call);
void register_variable(RuntimeCall& call);
void load_image(RuntimeCall& call);
void load_image_file(RuntimeCall& call);
void alias_image(RuntimeCall& call);
void unload_image(RuntimeCall& call);
void find_kernel(RuntimeCall& call);
void alias_kernel(RuntimeCall& call);

// callback_hooks.cpp
void launch_host_function(RuntimeCall& call);
void add_callback(RuntimeCall& call);

// memory_hooks.cpp
void allocate_device(RuntimeCall& call);
void allocate_pitched(RuntimeCall& call);
void allocate_volume(RuntimeCall& call);
void allocate_managed(RuntimeCall& call);
void allocate_pinned(RuntimeCall& call);
void allocate_pinned_with_flags(RuntimeCall& call);
void allocate_async(RuntimeCall& call);
void allocate_async_from_pool(RuntimeCall& call);
void register_memory(RuntimeCall& call);
void map_virtual_memory(RuntimeCall& call);
void unmap_virtual_memory(RuntimeCall& call);
void map_to_device(RuntimeCall& call);
void free_memory(RuntimeCall& call);
void free_async(RuntimeCall& call);

// transfer_hooks.cpp. The shape says where a call has its arguments.
enum class Shape {
    Linear,
    Rows,
    Volume,
    Peer,
    PeerVolume,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    Unified,
    DriverRows,
    DriverVolume,
    DriverPeerVolume,
    Fill, // The memsets come last.
    Fill16,
    Fill32,
    FillRows,
    FillRows16,
    FillRows32,
    FillVolume,
};
enum class Timing { Blocking, BlockingOnStream, Async };
void transfer(RuntimeCall& call, Shape shape, Timing timing);

// batch_hooks.cpp. CUDA 13 took the index of the copy that failed out of the arguments.
enum class BatchForm { WithFailureIndex, Plain, ByRuntimeVersion };
void copy_batch(RuntimeCall& call, BatchForm form);
void copy_volume_batch(RuntimeCall& call, BatchForm form);

// symbol_hooks.cpp
void find_symbol(RuntimeCall& call);
void find_global(RuntimeCall& call, Memory memory);
void copy_symbol(RuntimeCall& call, Mode on_symbol, Timing timing);

// launch_hooks.cpp. The form says where a kernel's launch has its arguments.
enum class LaunchForm { Runtime, RuntimeConfigured, Module, ModuleCooperative, ModuleConfigured };
void launch_kernel(RuntimeCall& call, LaunchForm form);
void launch(RuntimeCall& call, std::size_t stream_argument);
void begin_group(RuntimeCall& call);
void end_group(RuntimeCall& call);
void all_reduce(RuntimeCall& call);

// graph_hooks.cpp
void begin_capture(RuntimeCall& call);
void end_capture(RuntimeCall& call);
void clone_graph(RuntimeCall& call);
void instantiate_graph(RuntimeCall& call);
void update_executable(RuntimeCall& call);
void edit_node(RuntimeCall& call, Edited nodes);
void launch_graph(RuntimeCall& call);
void destroy_graph(RuntimeCall& call);
void destroy_executable(RuntimeCall& call);

} // namespace hazard::runtime
