if(Python_FOUND)
  find_package(nanobind CONFIG QUIET HINTS "${Python_SITELIB}/nanobind/cmake")
endif()
if(NOT nanobind_FOUND)
  set(level NOTICE)
  if(SKBUILD)
    set(level FATAL_ERROR)
  endif()
  message(${level} "The Python package is left out: it needs Python's headers and nanobind")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(tenon_python NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(tenon_python PRIVATE Tenon::models)
target_link_options(tenon_python PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
set_target_properties(tenon_python PROPERTIES OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/tenon")
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static PRIVATE -w)

# With these links, the build's python/ folder is the package as a wheel has it.
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/tenon")
file(GLOB parts CONFIGURE_DEPENDS tenon/*.py* tenon/py.typed)
foreach(part IN LISTS parts ITEMS "${PROJECT_BINARY_DIR}/bin")
  get_filename_component(name "${part}" NAME)
  file(CREATE_LINK "${part}" "${CMAKE_CURRENT_BINARY_DIR}/tenon/${name}" SYMBOLIC)
endforeach()

# For `./dev exec`: the module suits only the Python that it was built for.
foreach(name python python3)
  file(GENERATE OUTPUT "${PROJECT_BINARY_DIR}/interpreter/${name}"
    CONTENT "#!/bin/sh\nexec \"${Python_EXECUTABLE}\" \"$@\"\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
      WORLD_EXECUTE)
endforeach()
