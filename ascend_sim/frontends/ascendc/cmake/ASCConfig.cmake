# find_package(ASC) makes ASC a language that project() and enable_language() know.
get_filename_component(ASCEND_SIM_TOOLKIT "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
if(NOT CMAKE_ASC_ARCHITECTURES)
    set(CMAKE_ASC_ARCHITECTURES dav-2201 CACHE STRING "The NPU's architecture: dav-2201 or dav-3510")
endif()
