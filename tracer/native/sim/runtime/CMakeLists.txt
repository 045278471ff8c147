# The stand-in CUDA and HIP runtimes. The same sources are compiled once for each.
set(EXPORTS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
file(GLOB SOURCES CONFIGURE_DEPENDS core/*.cpp api/*.cpp)

add_library(standin_base OBJECT loader/stubs.cpp ${NATIVE}/sim/ggml/notes.cpp)
add_library(standin_common OBJECT
  ${NATIVE}/common/modules.cpp ${NATIVE}/common/symbols.cpp
  ${NATIVE}/sim/ggml/scheduler.cpp)
add_library_exporting(${EXPORTS} hazard_standin_audit MODULE
  loader/audit.cpp $<TARGET_OBJECTS:standin_base>)

foreach(vendor cuda hip)
  add_library_exporting(${EXPORTS} hazard_standin_${vendor} SHARED
    ${SOURCES} $<TARGET_OBJECTS:standin_common> $<TARGET_OBJECTS:standin_base>)
  target_link_options(hazard_standin_${vendor} PRIVATE LINKER:-Bsymbolic)
  # Compiling it as one file takes a fraction of the time.
  set_target_properties(hazard_standin_${vendor} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endforeach()
target_compile_definitions(hazard_standin_hip PRIVATE HAZARD_HIP)

# An empty library that has a real one's SONAME and defines its symbol versions, the arguments after
# `soname`. It depends on the stand-in, so that dlsym on its handle finds the functions.
add_library(standin_placeholder OBJECT loader/placeholder.cpp)
function(add_placeholder vendor soname)
  string(MAKE_C_IDENTIFIER ${soname} name)
  set(target hazard_standin_${vendor}_${name})
  set(versions ${soname} ${ARGN})
  list(TRANSFORM versions REPLACE "-" "_")
  list(TRANSFORM versions APPEND " {}")
  file(GENERATE OUTPUT ${target}.map CONTENT "${versions};\n")
  add_library(${target} MODULE $<TARGET_OBJECTS:standin_placeholder>)
  target_link_libraries(${target} PRIVATE hazard_standin_${vendor})
  target_link_options(${target} PRIVATE -nostdlib LINKER:--no-as-needed,-soname,${soname}
    "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
  install(TARGETS ${target} DESTINATION hazard_trace/tracer/lib)
endfunction()

foreach(soname
    libcudart.so.12 libcublas.so.12 libcublasLt.so.12
    libcudart.so.13 libcublas.so.13 libcublasLt.so.13 libcuda.so.1 libnccl.so.2
    libnvidia-ml.so.1)
  add_placeholder(cuda ${soname})
endforeach()

add_library(standin_link_driver MODULE loader/link_driver.cpp)
set_target_properties(standin_link_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
target_link_options(standin_link_driver PRIVATE -nostdlib LINKER:-soname,libcuda.so.1)
install(TARGETS standin_link_driver DESTINATION hazard_trace/tracer/lib/link)

foreach(major RANGE 4 7)
  foreach(minor RANGE 15)
    list(APPEND HIP_VERSIONS hip_${major}.${minor})
  endforeach()
endforeach()
foreach(major 5 6 7)
  add_placeholder(hip libamdhip64.so.${major} ${HIP_VERSIONS})
endforeach()
foreach(soname
    libhipblas.so.0 libhipblas.so.1 libhipblas.so.2 libhipblas.so.3 libhipblaslt.so.0
    libhipblaslt.so.1 librocblas.so.0 librocblas.so.3 librocblas.so.4 librocblas.so.5 librccl.so.1)
  add_placeholder(hip ${soname})
endforeach()

# The audit module puts these in the place of the vendor's other libraries, where one is not
# installed. NVIDIA names a symbol version after its library's SONAME, and ROCm has few.
foreach(library cublas cublasLt cudnn cufft cufftw cufile cupti curand cusolver cusolverMg cusparse
    cusparseLt nvJitLink nvrtc nvToolsExt)
  foreach(major RANGE 15)
    list(APPEND CUDA_LIBRARY_VERSIONS lib${library}.so.${major})
  endforeach()
endforeach()
add_placeholder(cuda libhazard_absent.so ${CUDA_LIBRARY_VERSIONS} libnvrtc.so.11.2 NVSHMEM)
foreach(major RANGE 1 3)
  foreach(minor RANGE 9)
    list(APPEND ROCM_LIBRARY_VERSIONS amd_comgr_${major}.${minor})
  endforeach()
endforeach()
add_placeholder(hip libhazard_absent.so
  ${ROCM_LIBRARY_VERSIONS} ${HIP_VERSIONS} ROCR_1 ROCTRACER_4.0 ROCTRACER_4.1 ROCTX_4.0 ROCTX_4.1)
