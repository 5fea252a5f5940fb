# What MinGW lacks to build against Vulkan. Sets `VULKAN_LOADER` and `vulkan_headers`.
set(CMAKE_SHARED_MODULE_PREFIX "")

# The prefix may be /usr, whose other headers are Linux's.
set(vulkan_headers ${CMAKE_BINARY_DIR}/vulkan-headers)
file(MAKE_DIRECTORY ${vulkan_headers})
foreach(folder vulkan vk_video spirv)
    file(CREATE_LINK ${VULKAN_PREFIX}/include/${folder} ${vulkan_headers}/${folder} SYMBOLIC)
endforeach()

# An import library for the driver's vulkan-1.dll, which has the functions of Linux's loader.
find_file(linux_loader libvulkan.so.1 PATHS ${VULKAN_PREFIX}/lib /usr/lib/x86_64-linux-gnu /usr/lib64 REQUIRED)
execute_process(COMMAND nm --dynamic --defined-only ${linux_loader} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " vk[A-Za-z0-9]+\n" functions "${symbols}")
file(WRITE ${CMAKE_BINARY_DIR}/vulkan-1.def "LIBRARY vulkan-1.dll\nEXPORTS\n" ${functions})
set(VULKAN_LOADER ${CMAKE_BINARY_DIR}/libvulkan-1.a)
execute_process(COMMAND ${CMAKE_DLLTOOL} --input-def ${CMAKE_BINARY_DIR}/vulkan-1.def --output-lib ${VULKAN_LOADER}
                WORKING_DIRECTORY ${CMAKE_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
