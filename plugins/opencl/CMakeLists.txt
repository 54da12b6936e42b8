if(TENON_OPENCL_INCLUDE)
  file(STRINGS "${TENON_OPENCL_INCLUDE}/CL/cl_ext.h" recent REGEX "define cl_khr_command_buffer ")
endif()
if(NOT recent)
  message(NOTICE "The OpenCL plugin is left out: it needs the OpenCL headers of 2022 or later")
  return()
endif()

# All that works with no driver, so that tests can make kernels for any device.
file(GLOB sources CONFIGURE_DEPENDS plan/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cl)
add_library(tenon_opencl_kernels STATIC ${sources})
tenon_embed_kernels(tenon_opencl_kernels ${kernels})
target_include_directories(tenon_opencl_kernels PUBLIC .)
target_link_libraries(tenon_opencl_kernels PUBLIC Tenon::gpu)

# All that calls a driver, but for the entry point, so that tests can put their own in its place.
file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
list(FILTER sources EXCLUDE REGEX "/plugin\\.cpp$")
add_library(tenon_opencl_driver STATIC ${sources})
target_include_directories(tenon_opencl_driver SYSTEM PUBLIC "${TENON_OPENCL_INCLUDE}")
target_link_libraries(tenon_opencl_driver PUBLIC
  tenon_opencl_kernels Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(tenon_opencl_kernels tenon_opencl_driver PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

tenon_add_plugin(opencl driver/plugin.cpp)
target_link_libraries(tenon_opencl PRIVATE tenon_opencl_driver)
target_link_options(tenon_opencl PRIVATE LINKER:-z,nodelete)  # it watches the process for a fork
