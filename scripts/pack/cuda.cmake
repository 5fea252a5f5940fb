# Builds ggml's CUDA backend so that it loads beside the prebuilt libraries, whose names have no version.
cmake_minimum_required(VERSION 3.24)
project(cuda-backend C CXX)

find_package(CUDAToolkit REQUIRED)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH $ORIGIN ${CUDAToolkit_LIBRARY_DIR})
set(BUILD_SHARED_LIBS ON)
set(CMAKE_PLATFORM_NO_VERSIONED_SONAME ON)
set(GGML_BACKEND_DL ON)
set(GGML_CPU OFF)
set(GGML_CUDA ON)
set(GGML_CUDA_NCCL OFF)
# As in llama.cpp's own build.
set(GGML_CUDA_GRAPHS ON)
add_subdirectory(ggml)
