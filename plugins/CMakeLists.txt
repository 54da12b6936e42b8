set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tenon/plugins")

# tenon_add_gpu_plugin(NAME HEADER_FOLDERS...) makes the current folder's plugin from two libraries.
# tenon_NAME_kernels needs no driver, so that tests can generate and compile kernels anywhere.
# tenon_NAME_driver is the rest but for the entry point, so that tests can stand in for the driver.
function(tenon_add_gpu_plugin name)
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
  set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
  file(GLOB sources CONFIGURE_DEPENDS plan/*.cpp compile/*.cpp)
  file(GLOB kernels CONFIGURE_DEPENDS kernels/*)
  add_library(tenon_${name}_kernels STATIC ${sources})
  tenon_embed_kernels(tenon_${name}_kernels ${kernels})
  target_include_directories(tenon_${name}_kernels PUBLIC .)
  target_include_directories(tenon_${name}_kernels SYSTEM PUBLIC ${ARGN})
  target_link_libraries(tenon_${name}_kernels PUBLIC Tenon::gpu ${CMAKE_DL_LIBS})

  file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/plugin[.]cpp$")
  add_library(tenon_${name}_driver STATIC ${sources})
  target_link_libraries(tenon_${name}_driver PUBLIC tenon_${name}_kernels Threads::Threads)
  tenon_add_plugin(${name} driver/plugin.cpp)
  target_link_libraries(tenon_${name} PRIVATE tenon_${name}_driver)
endfunction()

add_custom_target(tenon-plugins)
foreach(plugin IN LISTS TENON_PLUGINS)
  add_subdirectory(${plugin})
  # A plugin whose SDK is missing leaves itself out.
  if(TARGET tenon_${plugin})
    add_dependencies(tenon-plugins tenon_${plugin})
  endif()
endforeach()

get_target_property(built tenon-plugins MANUALLY_ADDED_DEPENDENCIES)
if(NOT built AND (TENON_PLUGINS OR SKBUILD))
  message(FATAL_ERROR "No plugin of TENON_PLUGINS (${TENON_PLUGINS}) can be built, so nothing "
    "could compute: install the SDK that is named above, or add cpu to the list")
endif()
