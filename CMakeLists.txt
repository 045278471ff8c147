cmake_minimum_required(VERSION 3.18)
project(hazard_trace LANGUAGES NONE)

# Elsewhere the package installs without its native half, and `run` says why it cannot record.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

enable_language(CXX)
option(HAZARD_TRACE_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(NATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tracer/native)

# The script names the files that it read, so that a change to one of them runs it again.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -I -S ${PROJECT_SOURCE_DIR}/tools/generate_headers.py
          ${PROJECT_BINARY_DIR}
  OUTPUT_VARIABLE DESCRIPTIONS OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE FAILED)
if(FAILED)
  message(FATAL_ERROR "tools/generate_headers.py failed")
endif()
string(REPLACE "\n" ";" DESCRIPTIONS "${DESCRIPTIONS}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${DESCRIPTIONS})

include_directories(${NATIVE} ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -ffunction-sections -fdata-sections)
if(HAZARD_TRACE_WERROR)
  add_compile_options(-Werror)
endif()

# These libraries enter other people's processes: they need only glibc and export only their hooks.
function(add_library_exporting exports name)
  add_library(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE
    -pthread -static-libstdc++ -static-libgcc
    "LINKER:--version-script=${exports}" LINKER:--gc-sections,-z,defs,-z,now,-z,nodelete)
  install(TARGETS ${name} DESTINATION hazard_trace/tracer/lib)
endfunction()

function(add_standalone_library name)
  add_library_exporting(${NATIVE}/exports.map ${name} MODULE ${ARGN})
endfunction()

file(GLOB COMMON CONFIGURE_DEPENDS ${NATIVE}/common/*.cpp)
file(GLOB_RECURSE RECORDER CONFIGURE_DEPENDS ${NATIVE}/recorder/*.cpp)
file(GLOB SIMULATOR CONFIGURE_DEPENDS ${NATIVE}/sim/ggml/*.cpp)

add_library(common OBJECT ${COMMON})
add_standalone_library(hazard_recorder ${RECORDER} $<TARGET_OBJECTS:common>)
# As one file it compiles in a third of the time, and its hot paths are inlined across files.
set_target_properties(hazard_recorder PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# It is preloaded, so its thread-local variables need no look-up through the loader.
target_compile_options(hazard_recorder PRIVATE -ftls-model=initial-exec $<$<CONFIG:Release>:-O2>)
# GCC's usual limits on inlining leave even accessors as calls in a file of this size.
set(MORE_INLINING --param=inline-unit-growth=200 --param=max-inline-insns-auto=60
                  --param=max-inline-insns-single=200)
target_compile_options(hazard_recorder PRIVATE -fno-plt "$<$<CXX_COMPILER_ID:GNU>:${MORE_INLINING}>")
add_standalone_library(hazard_simulator ${SIMULATOR} $<TARGET_OBJECTS:common>)
add_standalone_library(hazard_demangle ${NATIVE}/demangle.cpp)

add_subdirectory(${NATIVE}/sim/runtime)
