# Makes Tenon::gpu, the planning layer that plugins for GPU APIs share. Only they link it.
function(tenon_add_gpu_library root)
  file(GLOB sources CONFIGURE_DEPENDS "${root}/src/gpu/*.cpp")
  file(GLOB kernels CONFIGURE_DEPENDS "${root}/src/gpu/kernels/*.inl")
  add_library(tenon_gpu STATIC EXCLUDE_FROM_ALL ${sources})
  add_library(Tenon::gpu ALIAS tenon_gpu)
  tenon_embed_kernels(tenon_gpu ${kernels})
  target_link_libraries(tenon_gpu PUBLIC Tenon::sdk)
  # Its time goes into joining strings, which more optimizing only makes slow to compile.
  target_compile_options(tenon_gpu PRIVATE -ffunction-sections $<$<CONFIG:Release>:-Os>)
  set_target_properties(tenon_gpu PROPERTIES POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# tenon_embed_kernels(TARGET FILES...) also lets the target's sources include "kernel_files.inc",
# which is a list of `{"name", "text"},` for the files, named without their extensions.
function(tenon_embed_kernels target)
  tenon_embed(${target} ${ARGN})
  set(entries "")
  foreach(file IN LISTS ARGN)
    get_filename_component(name "${file}" NAME)
    get_filename_component(stem "${file}" NAME_WE)
    string(APPEND entries "{\"${stem}\",\n#include \"${name}.inc\"\n},\n")
  endforeach()
  file(CONFIGURE OUTPUT "${target}_embedded/kernel_files.inc" CONTENT "${entries}")
endfunction()
