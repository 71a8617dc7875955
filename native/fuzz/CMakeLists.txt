# The kernels under sanitizers, with their tests and fuzz targets. See run.sh.
cmake_minimum_required(VERSION 3.18)
project(headrace_checks LANGUAGES CXX)

option(HEADRACE_FUZZ "Build the fuzz targets, which needs clang" ON)
set(HEADRACE_SANITIZERS address,undefined CACHE STRING "What to pass to -fsanitize")

set(CMAKE_CXX_STANDARD 17)
set(HEADRACE_PYTHON OFF CACHE BOOL "" FORCE)
if(HEADRACE_SANITIZERS MATCHES address)  # ThreadSanitizer is to see the real pool of memory
  add_compile_definitions(HEADRACE_SANITIZE)
endif()
add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=${HEADRACE_SANITIZERS} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${HEADRACE_SANITIZERS})
add_subdirectory(../.. kernels)

file(GLOB test_sources CONFIGURE_DEPENDS ../tests/*.cpp)
list(FILTER test_sources EXCLUDE REGEX threads_test)
add_executable(threads_test EXCLUDE_FROM_ALL ../tests/threads_test.cpp)
target_link_libraries(threads_test PRIVATE kernels)
add_executable(native_tests ${test_sources})
target_link_libraries(native_tests PRIVATE kernels)

if(HEADRACE_FUZZ)
  target_compile_options(kernels PRIVATE -fsanitize=fuzzer-no-link)
  file(GLOB target_sources CONFIGURE_DEPENDS *.cpp)
  foreach(source ${target_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(fuzz_${name} ${source})
    target_link_libraries(fuzz_${name} PRIVATE kernels)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
