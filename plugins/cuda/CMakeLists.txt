set(toolkits ENV CUDA_HOME /usr/local/cuda)
set(suffixes include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
find_path(TENON_CUDA_INCLUDE cuda.h PATHS ${toolkits} PATH_SUFFIXES ${suffixes})
find_path(TENON_NVRTC_INCLUDE nvrtc.h PATHS ${toolkits} PATH_SUFFIXES ${suffixes})
if(TENON_CUDA_INCLUDE)
  file(STRINGS "${TENON_CUDA_INCLUDE}/cuda.h" cuda_version REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
endif()
if(NOT TENON_CUDA_INCLUDE OR NOT TENON_NVRTC_INCLUDE OR cuda_version LESS 12030)
  message(NOTICE "The CUDA plugin is left out: it needs cuda.h and nvrtc.h of CUDA 12.3 or later")
  return()
endif()

tenon_add_gpu_plugin(cuda "${TENON_CUDA_INCLUDE}" "${TENON_NVRTC_INCLUDE}")

# The plugin looks for NVRTC in lib/tenon/nvrtc. The build has links there, to the toolkit's and to
# the one that `./dev` fetches for drivers of CUDA 12. An install takes the oldest along, since that
# suits every driver.
get_filename_component(toolkit "${TENON_NVRTC_INCLUDE}" DIRECTORY)
set(nvrtc_folder "${PROJECT_BINARY_DIR}/lib/tenon/nvrtc")
file(REMOVE_RECURSE "${nvrtc_folder}")
file(MAKE_DIRECTORY "${nvrtc_folder}")
foreach(folder "${PROJECT_SOURCE_DIR}/.env/nvrtc/lib" "${toolkit}/lib" "${toolkit}/lib64")
  file(GLOB libraries CONFIGURE_DEPENDS
    "${folder}/libnvrtc.so.1?" "${folder}/libnvrtc-builtins.so.1?.?")
  # The first folder of a major version gives both halves, which must be of one release.
  string(REGEX MATCH "libnvrtc[.]so[.]1." compiler "${libraries}")
  if(NOT compiler OR EXISTS "${nvrtc_folder}/${compiler}")
    continue()
  endif()
  foreach(library IN LISTS libraries)
    get_filename_component(name "${library}" NAME)
    file(CREATE_LINK "${library}" "${nvrtc_folder}/${name}" SYMBOLIC)
  endforeach()
endforeach()
set_property(TARGET tenon_cuda PROPERTY TENON_NVRTC_FOLDER "${nvrtc_folder}")
