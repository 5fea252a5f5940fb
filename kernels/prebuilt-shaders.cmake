# Finds upstream's compiled shaders in ${PREBUILT}/libggml-vulkan.so by their symbols. Writes ${SHADER_ASSEMBLY}, which
# defines the same symbols with the same bytes, and sets `shader_features` to the macros that they were compiled with.
cmake_minimum_required(VERSION 3.20)

set(library ${PREBUILT}/libggml-vulkan.so)
execute_process(COMMAND nm --print-size --numeric-sort ${library} OUTPUT_VARIABLE symbols ERROR_QUIET)
string(REGEX MATCHALL "[0-9a-f]+ [0-9a-f]+ [rR] [a-z0-9_]+_data\n" arrays "${symbols}")
if(NOT arrays)
    message(FATAL_ERROR "${library} has no symbols for its shaders, so our Vulkan library cannot take them from it")
endif()

if(WIN32)
    set(assembly ".section .rdata, \"dr\"\n.balign 8\n")
else()
    set(assembly ".section .note.GNU-stack, \"\", @progbits\n.section .rodata\n.balign 8\n")
endif()
foreach(array ${arrays})
    string(REGEX MATCH "(.+) (.+) . (.+)_data" _ ${array})
    math(EXPR offset 0x${CMAKE_MATCH_1})
    math(EXPR size 0x${CMAKE_MATCH_2})
    set(name ${CMAKE_MATCH_3})
    # A constant's address is its place in the file only as long as the linker lays the library out as usual.
    file(READ ${library} magic OFFSET ${offset} LIMIT 4 HEX)
    if(NOT magic STREQUAL "03022307")
        message(FATAL_ERROR "${library} holds no SPIR-V where its symbol ${name}_data points")
    endif()
    if(NOT start)
        set(start ${offset})
    endif()
    if(NOT WIN32)
        string(APPEND assembly ".hidden ${name}_data, ${name}_len\n")
    endif()
    string(APPEND assembly
        ".globl ${name}_data, ${name}_len\n"
        ".set ${name}_data, upstream_shaders + ${offset} - ${start}\n"
        "${name}_len: .quad ${size}\n")
endforeach()

# They are copied as one piece, which the benchmark's archive then holds once for both libraries.
math(EXPR length "${offset} + ${size} - ${start}")
string(APPEND assembly ".balign 32\nupstream_shaders: .incbin \"${library}\", ${start}, ${length}\n")
file(CONFIGURE OUTPUT ${SHADER_ASSEMBLY} CONTENT "${assembly}")

function(feature_if_shader feature pattern)
    if(arrays MATCHES "${pattern}")
        set(shader_features ${shader_features} GGML_VULKAN_${feature}_GLSLC_SUPPORT PARENT_SCOPE)
    endif()
endfunction()
feature_if_shader(COOPMAT "_cm1_data")
feature_if_shader(COOPMAT2 "_cm2_data")
feature_if_shader(INTEGER_DOT " mul_mat_vec_q4_0_q8_1_")
feature_if_shader(BFLOAT16 " matmul_bf16_cm1_")
feature_if_shader(FLOAT_E2M1 "_ocp_")
feature_if_shader(FLOAT_E4M3 "_ocp_")

# This one adds no shader, but an extension to some.
file(STRINGS ${library} decode_vector LIMIT_COUNT 1 REGEX "SPV_NV_cooperative_matrix_decode_vector")
if(decode_vector)
    list(APPEND shader_features GGML_VULKAN_COOPMAT2_DECODE_VECTOR_GLSLC_SUPPORT)
endif()
