cmake_minimum_required(VERSION 3.18)
project(headrace LANGUAGES CXX)

option(HEADRACE_WERROR "Treat compiler warnings as errors" OFF)
option(HEADRACE_PYTHON "Build the Python extension" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${HEADRACE_WERROR}>:-Werror>)

# The kernels know nothing of Python, so they also build for fuzzers and sanitizers.
file(GLOB kernel_sources CONFIGURE_DEPENDS native/*/*.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "/native/(python|fuzz|tests)/[^/]*$")
add_library(kernels STATIC ${kernel_sources})
target_include_directories(kernels PUBLIC native)
target_compile_options(kernels PRIVATE ${warnings})
find_package(Threads REQUIRED)
target_link_libraries(kernels PUBLIC Threads::Threads)

if(HEADRACE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS native/python/*.cpp)
  nanobind_add_module(_native STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP ${binding_sources})
  target_compile_options(_native PRIVATE ${warnings})
  target_link_libraries(_native PRIVATE kernels)
  install(TARGETS _native LIBRARY DESTINATION headrace)
endif()
