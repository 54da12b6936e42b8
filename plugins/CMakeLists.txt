set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tenon/plugins")

add_custom_target(tenon-plugins)
foreach(plugin IN LISTS TENON_PLUGINS)
  add_subdirectory(${plugin})
  # A plugin whose SDK is missing leaves itself out.
  if(TARGET tenon_${plugin})
    add_dependencies(tenon-plugins tenon_${plugin})
  endif()
endforeach()
