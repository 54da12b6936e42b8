# Functions for building plugins, in Tenon's tree and outside it.

# Links `target` so that it carries its own C++ runtime, and exports only what `script` lists.
function(tenon_seal_library target script)
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    LINK_DEPENDS "${script}")
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${script}" LINKER:--gc-sections LINKER:--as-needed
    $<$<LINK_LANGUAGE:CXX>:-static-libstdc++ -static-libgcc>)
  # libstdc++ reserves 72 KiB for exceptions, which only its __freeres gives back on unloading.
  target_link_options(${target} PRIVATE
    $<$<LINK_LANGUAGE:CXX>:LINKER:-fini=_ZN9__gnu_cxx9__freeresEv>)
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# tenon_add_plugin(NAME SOURCES...) makes libtenon_NAME.so, as the target tenon_NAME.
function(tenon_add_plugin name)
  add_library(tenon_${name} MODULE ${ARGN})
  if(TARGET Tenon::sdk AND ARGN MATCHES "\\.(cpp|cc|cxx)(;|$)")
    target_link_libraries(tenon_${name} PRIVATE Tenon::sdk)
  else()
    target_link_libraries(tenon_${name} PRIVATE Tenon::abi)
  endif()
  tenon_seal_library(tenon_${name} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")
endfunction()

# tenon_embed(TARGET FILES...) lets the target's sources include the text of each file as a string
# literal: kernels/matmul.cu becomes "matmul.cu.inc".
function(tenon_embed target)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_embedded")
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.cmake")
  foreach(file IN LISTS ARGN)
    get_filename_component(source "${file}" ABSOLUTE)
    get_filename_component(name "${file}" NAME)
    add_custom_command(OUTPUT "${folder}/${name}.inc"
      COMMAND ${CMAKE_COMMAND} "-DSOURCE=${source}" "-DTARGET=${folder}/${name}.inc" -P "${script}"
      DEPENDS "${source}" "${script}" VERBATIM)
    target_sources(${target} PRIVATE "${folder}/${name}.inc")
  endforeach()
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()

# Makes Tenon::sdk from the SDK's sources, so that it is always built by the plugin's own compiler.
function(tenon_add_sdk_library root)
  file(GLOB sources CONFIGURE_DEPENDS "${root}/src/*.cpp")
  file(GLOB kernels CONFIGURE_DEPENDS "${root}/kernels/*")
  add_library(tenon_sdk STATIC EXCLUDE_FROM_ALL ${sources})
  add_library(Tenon::sdk ALIAS tenon_sdk)
  tenon_embed(tenon_sdk ${kernels})
  target_link_libraries(tenon_sdk PUBLIC Tenon::abi)
  target_compile_features(tenon_sdk PUBLIC cxx_std_20)
  # Contraction would change the bytes that quantizing writes.
  target_compile_options(tenon_sdk PRIVATE -ffp-contract=off -ffunction-sections)
  set_target_properties(tenon_sdk PROPERTIES POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()
