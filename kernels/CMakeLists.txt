# Builds ggml-vulkan: llama.cpp's Vulkan backend, with our kernels in `vulkan/` beside its own.
cmake_minimum_required(VERSION 3.20)
project(engine_kernels CXX ASM)

set(LLAMA_SOURCE "" CACHE PATH "llama.cpp's source, with our patches")
set(PREBUILT "" CACHE PATH "The folder of the pinned release's prebuilt backends")
set(GGML_BASE ${PREBUILT}/libggml-base.so CACHE FILEPATH "The ggml library to link to")
set(KERNELS ${CMAKE_SOURCE_DIR} CACHE PATH "The folder that holds `include` and `vulkan`")
set(VULKAN_PREFIX /usr CACHE PATH "Holds bin/glslc and the Vulkan and SPIR-V headers")
if(WIN32)
    include(windows.cmake)
else()
    find_library(VULKAN_LOADER libvulkan.so.1 PATHS ${VULKAN_PREFIX}/lib REQUIRED)
    set(vulkan_headers ${VULKAN_PREFIX}/include)
endif()
find_package(Threads REQUIRED)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
set(backend ${LLAMA_SOURCE}/ggml/src/ggml-vulkan)
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Upstream's shaders take many minutes to compile, so their SPIR-V comes from the prebuilt library.
set(SHADER_ASSEMBLY ${generated}/upstream-shaders.s)
include(prebuilt-shaders.cmake)

# Upstream's generator declares the shaders, and lists some of them in tables. With `true` as its compiler it does no
# more than that, and complains of each file that it then cannot read.
set(generator ${generated}/vulkan-shaders-gen)
set(generator_source ${backend}/vulkan-shaders/vulkan-shaders-gen.cpp)
list(TRANSFORM shader_features PREPEND -D OUTPUT_VARIABLE feature_flags)
# It runs here, whichever system the library is for.
find_program(HOST_COMPILER NAMES c++ g++ clang++ REQUIRED)
add_custom_command(OUTPUT ${generator} DEPENDS ${generator_source}
                   COMMAND ${HOST_COMPILER} -std=c++17 -pthread ${feature_flags} ${generator_source} -o ${generator})
set(header ${generated}/ggml-vulkan-shaders.hpp)
set(generate ${generator} --glslc true --output-dir ${generated} --target-hpp ${header})
add_custom_command(OUTPUT ${header} COMMAND ${generate} DEPENDS ${generator})
foreach(shader add sub mul div mul_mat_vec)
    set(table ${generated}/${shader}-table.cpp)
    add_custom_command(OUTPUT ${table} DEPENDS ${generator}
        COMMAND ${generate} --source ${shader}.comp --target-cpp ${table} 2>${table}.log)
    list(APPEND tables ${table})
endforeach()

# NAME.comp becomes NAME.spv.inc, the words of an array. The flags are those of upstream's generator: its optimizer
# breaks KHR cooperative matrices, and NVIDIA's need Vulkan 1.3.
file(GLOB shaders CONFIGURE_DEPENDS ${KERNELS}/vulkan/shaders/*.comp)
foreach(shader ${shaders})
    get_filename_component(name ${shader} NAME_WLE)
    if(name MATCHES "_coopmat$")
        set(flags --target-env=vulkan1.2)
    elseif(name MATCHES "_coopmat2$")
        set(flags --target-env=vulkan1.3 -O)
    else()
        set(flags --target-env=vulkan1.2 -O)
    endif()
    set(words ${generated}/${name}.spv.inc)
    add_custom_command(OUTPUT ${words} DEPENDS ${shader} DEPFILE ${words}.d VERBATIM
        COMMAND ${VULKAN_PREFIX}/bin/glslc ${flags} -I ${KERNELS}/include -I ${backend}/vulkan-shaders
            -mfmt=num -MD -MF ${words}.d -o ${words} ${shader})
    list(APPEND compiled_shaders ${words})
endforeach()

file(GLOB upstream_sources ${backend}/*.cpp)
file(GLOB our_sources CONFIGURE_DEPENDS ${KERNELS}/vulkan/*.cpp)
add_library(ggml-vulkan MODULE
    ${upstream_sources} ${SHADER_ASSEMBLY} ${header} ${tables} ${our_sources} ${compiled_shaders})
target_compile_definitions(ggml-vulkan PRIVATE ${shader_features}
    GGML_BACKEND_BUILD GGML_BACKEND_DL GGML_BACKEND_SHARED GGML_SCHED_MAX_COPIES=4 GGML_SHARED)
target_include_directories(ggml-vulkan PRIVATE ${KERNELS}/include ${KERNELS}/vulkan ${generated}
    ${backend} ${LLAMA_SOURCE}/ggml/src ${LLAMA_SOURCE}/ggml/include)
target_include_directories(ggml-vulkan SYSTEM PRIVATE ${vulkan_headers})
set_source_files_properties(${our_sources} PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Wno-unused-function")

# Most of a small file's time would go to parsing vulkan.hpp.
target_precompile_headers(ggml-vulkan PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${backend}/ggml-vulkan-types.h>)
set_source_files_properties(${tables} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# A shader that the prebuilt library lacks must fail here, and not when a user loads the backend.
target_link_options(ggml-vulkan PRIVATE -Wl,--no-undefined)
target_link_libraries(ggml-vulkan PRIVATE ${GGML_BASE} ${VULKAN_LOADER} Threads::Threads)
