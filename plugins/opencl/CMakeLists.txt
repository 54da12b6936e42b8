if(TENON_OPENCL_INCLUDE)
  file(STRINGS "${TENON_OPENCL_INCLUDE}/CL/cl_ext.h" recent REGEX "define cl_khr_command_buffer ")
endif()
if(NOT recent)
  message(NOTICE "The OpenCL plugin is left out: it needs the OpenCL headers of 2022 or later")
  return()
endif()

tenon_add_gpu_plugin(opencl "${TENON_OPENCL_INCLUDE}")
target_link_options(tenon_opencl PRIVATE LINKER:-z,nodelete)  # it watches the process for a fork
