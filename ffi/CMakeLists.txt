# Each folder here but `shared` is one part of the bridge, and becomes libengine-<part>.so.
cmake_minimum_required(VERSION 3.19)
project(engine_bridge CXX)

set(LLAMA_SOURCE "" CACHE PATH "llama.cpp's headers, laid out as in its source")
set(LLAMA_LIBRARIES "" CACHE PATH "The folder of llama.cpp's shared libraries")
option(ENGINE_SANITIZE "Build with AddressSanitizer" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
find_package(Threads REQUIRED)

file(GLOB entries RELATIVE ${CMAKE_SOURCE_DIR} CONFIGURE_DEPENDS */*.cpp)
list(TRANSFORM entries REPLACE "/.*" "" OUTPUT_VARIABLE parts)
list(REMOVE_DUPLICATES parts)
list(REMOVE_ITEM parts shared)

foreach(part ${parts})
    file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp shared/*.cpp)
    add_library(engine-${part} SHARED ${sources})
    target_compile_options(engine-${part} PRIVATE -Wall -Wextra)
    target_include_directories(engine-${part} PRIVATE ${CMAKE_SOURCE_DIR})
    target_include_directories(engine-${part} SYSTEM PRIVATE ${LLAMA_SOURCE}/include ${LLAMA_SOURCE}/ggml/include)
    target_link_directories(engine-${part} PRIVATE ${LLAMA_LIBRARIES})
    target_link_options(engine-${part} PRIVATE -Wl,--as-needed)
    target_link_libraries(engine-${part} PRIVATE llama ggml ggml-base Threads::Threads ${CMAKE_DL_LIBS})

    # The core must build against any llama.cpp, so it sees the public headers alone.
    if(NOT part STREQUAL "core")
        target_include_directories(engine-${part} SYSTEM PRIVATE
            ${LLAMA_SOURCE}/common ${LLAMA_SOURCE}/tools/mtmd ${LLAMA_SOURCE}/vendor ${LLAMA_SOURCE}/src)
        target_link_libraries(engine-${part} PRIVATE llama-common mtmd)
    endif()
    if(part STREQUAL "kernels")
        target_include_directories(engine-${part} PRIVATE ${CMAKE_SOURCE_DIR}/../kernels/include)
    endif()
    if(ENGINE_SANITIZE)
        target_compile_options(engine-${part} PRIVATE -g -fsanitize=address -fno-omit-frame-pointer)
        target_link_options(engine-${part} PRIVATE -fsanitize=address)
    endif()
endforeach()
