# An install has the build's layout, and finds all its parts relative to itself, so it can be moved.
# Libraries that do not come with the system go along, in lib/tenon/.
include(CMakePackageConfigHelpers)

# A compiler such as conda's adds its own folder to each run path, unknown to CMake. So the build's
# run paths name it, for the search below, and an installed file's is replaced whole.
set(toolchain_folders ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
list(FILTER toolchain_folders EXCLUDE REGEX "^(/usr)?/lib|/sysroot/|/lib/gcc|-linux-gnu/lib")

# tenon_install(TARGET COMPONENT FOLDER [options of install(TARGETS)...])
function(tenon_install target component folder)
  file(RELATIVE_PATH libraries "/${folder}" /lib)
  set(run_path "$ORIGIN/${libraries}:$ORIGIN/${libraries}/tenon")
  set_property(TARGET ${target} APPEND PROPERTY BUILD_RPATH ${toolchain_folders})
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH "${run_path}")
  install(TARGETS ${target} ${ARGN} RUNTIME_DEPENDENCY_SET ${component}_needs
    RUNTIME DESTINATION ${folder} COMPONENT ${component}
    LIBRARY DESTINATION ${folder} COMPONENT ${component})
  install(CODE "file(RPATH_SET NEW_RPATH [[${run_path}]] FILE
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/$<TARGET_FILE_NAME:${target}>\")"
    COMPONENT ${component})
endfunction()

function(tenon_install_needs component)
  install(RUNTIME_DEPENDENCY_SET ${component}_needs DESTINATION lib/tenon COMPONENT ${component}
    PRE_EXCLUDE_REGEXES "^(ld-linux|lib(c|m|dl|rt|pthread|tenon|tenon-models))[.-]"
    POST_EXCLUDE_REGEXES "^(/usr)?/lib")
endfunction()

tenon_install(tenon core lib EXPORT Tenon)
set(libraries tenon)
if(TENON_MODELS)
  tenon_install(tenon-models core lib EXPORT Tenon)
  tenon_install(tenon-program core bin)
  install(DIRECTORY models/include/ DESTINATION include COMPONENT core)
  list(APPEND libraries tenon-models)
endif()
tenon_install_needs(core)
install(TARGETS tenon_abi EXPORT Tenon INCLUDES DESTINATION include)
install(EXPORT Tenon NAMESPACE Tenon:: FILE TenonTargets.cmake DESTINATION lib/cmake/Tenon COMPONENT core)
install(DIRECTORY core/include/ DESTINATION include COMPONENT core)
install(DIRECTORY sdk/include/tenon/abi DESTINATION include/tenon COMPONENT core)
install(FILES LICENSE DESTINATION share/doc/tenon COMPONENT core)

write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/TenonConfig.cmake "${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake"
  DESTINATION lib/cmake/Tenon COMPONENT core)
foreach(name IN LISTS libraries)
  string(REGEX MATCH "^tenon-" requires ${name})
  string(REPLACE "-" "" requires "${requires}")
  configure_file(cmake/tenon.pc.in ${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${name}.pc" DESTINATION lib/pkgconfig COMPONENT core)
endforeach()

# The manual keeps the source's layout, so that its links work.
install(FILES README.md CHANGELOG.md DESTINATION share/doc/tenon COMPONENT sdk OPTIONAL)
install(DIRECTORY docs examples DESTINATION share/doc/tenon COMPONENT sdk PATTERN __pycache__ EXCLUDE)

if(TARGET tenon-conformance)
  tenon_install(tenon-conformance sdk bin)
  tenon_install_needs(sdk)
endif()

foreach(plugin IN LISTS TENON_PLUGINS)
  if(TARGET tenon_${plugin})
    tenon_install(tenon_${plugin} ${plugin} lib/tenon/plugins)
  endif()
endforeach()

# Installs a library that a plugin opens late, if the SDK with these headers has it, and its needs.
function(tenon_install_opened name headers component folder)
  get_filename_component(file "${headers}/../lib/${name}" REALPATH)
  if(EXISTS "${file}" AND NOT file MATCHES "^(/usr)?/lib")
    install(FILES "${file}" RENAME ${name} DESTINATION ${folder} COMPONENT ${component})
    install(CODE "
      file(GET_RUNTIME_DEPENDENCIES LIBRARIES \"${file}\" RESOLVED_DEPENDENCIES_VAR needed
        PRE_EXCLUDE_REGEXES \"^(ld-linux|lib(c|m|dl|rt|pthread))[.-]\" POST_EXCLUDE_REGEXES \"^(/usr)?/lib\")
      file(INSTALL \${needed} DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${folder}\" FOLLOW_SYMLINK_CHAIN)"
      COMPONENT ${component})
  endif()
endfunction()

# A machine with a Vulkan driver seldom has a compiler. Its own loader knows its drivers best, so
# ours lies where it is found last.
if(TARGET tenon_vulkan)
  tenon_install_opened(libshaderc.so.1 "${TENON_SHADERC_INCLUDE}" vulkan lib/tenon)
  tenon_install_opened(libvulkan.so.1 "${TENON_VULKAN_INCLUDE}" vulkan lib/tenon/fallback)
endif()

# Nor has a machine with NVIDIA's driver always a toolkit. The oldest NVRTC suits the most drivers.
if(TARGET tenon_cuda)
  get_property(nvrtc_folder TARGET tenon_cuda PROPERTY TENON_NVRTC_FOLDER)
  file(GLOB halves "${nvrtc_folder}/*.so.12*")
  if(NOT halves)
    file(GLOB halves "${nvrtc_folder}/*")
  endif()
  foreach(link IN LISTS halves)
    get_filename_component(name "${link}" NAME)
    get_filename_component(file "${link}" REALPATH)
    install(FILES "${file}" RENAME ${name} DESTINATION lib/tenon/nvrtc COMPONENT cuda)
  endforeach()
endif()

if(SKBUILD)
  tenon_install(tenon_python python .)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(CPACK_PACKAGE_NAME tenon)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
  include(CPack)
endif()
