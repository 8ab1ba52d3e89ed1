cmake_minimum_required(VERSION 3.24)
project(rgbw_isp LANGUAGES CXX)

set(RGBW_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO (when nvcc is found)")
option(RGBW_SANITIZE "Build the CPU code with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation would let the linker mix instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
include_directories(csrc)

if(RGBW_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O1;-g;-fsanitize=address,undefined;-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=address,undefined)
endif()

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_core NO_EXTRAS csrc/bindings/module.cpp csrc/cpu/dispatch.cpp)

# The package refuses an extension that was built from another version.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS rgbw_isp/base/version.py)
file(STRINGS rgbw_isp/base/version.py version_line REGEX "^VERSION")
string(REGEX MATCH "\".*\"" quoted_version "${version_line}")
target_compile_definitions(_core PRIVATE RGBW_VERSION=${quoted_version})

# PyTorch brings its own OpenMP runtime on macOS, and a second one crashes.
if(NOT APPLE)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
endif()

function(add_instruction_set name)
  add_library(${name} OBJECT csrc/cpu/kernels.cpp)
  target_compile_definitions(${name} PRIVATE RGBW_INSTRUCTION_SET=${name})
  target_compile_options(${name} PRIVATE ${ARGN} -Wall -Wextra -Wno-psabi -ffp-contract=fast -fno-math-errno)
  target_link_libraries(${name} PUBLIC $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
  target_link_libraries(_core PRIVATE ${name})
endfunction()

add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma -mtune=haswell)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma)
endif()

if(RGBW_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  set(RGBW_CUDA ${CMAKE_CUDA_COMPILER})
endif()
if(RGBW_CUDA)
  # The driver compiles the last entry's PTX for newer GPUs. CUDAARCHS overrides the list.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  set_target_properties(_core PROPERTIES CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
  target_sources(_core PRIVATE csrc/cuda/mosaic.cu csrc/cuda/random_cfa.cu)
  target_compile_definitions(_core PRIVATE RGBW_WITH_CUDA)
  set_target_properties(_core PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
endif()

install(TARGETS _core DESTINATION rgbw_isp/native)
