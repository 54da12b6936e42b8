set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tenon/plugins")

# tenon_open_late(TARGET FOLDER) lets all that links the target open a library of that folder by
# its name. It is a run path, which an install replaces: that loads nothing from where it was built.
function(tenon_open_late target folder)
  get_filename_component(folder "${folder}" ABSOLUTE)
  if(IS_DIRECTORY "${folder}" AND NOT folder MATCHES "^(/usr)?/lib")
    target_link_options(${target} INTERFACE "LINKER:-rpath,${folder}")
  endif()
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
