# Fills BUILD/bundle with stripped programs, their libraries other than libc, and the
# tests that need a GPU. Everything finds its libraries relative to itself.
cmake_minimum_required(VERSION 3.25)
set(bundle "${BUILD}/bundle")
file(REMOVE_RECURSE "${bundle}")

set(programs "${BUILD}/bin/tenon" "${BUILD}/bin/tenon-conformance" "${BUILD}/bin/tenon-bars"
  "${BUILD}/bin/tenon-contender")
set(tests "${BUILD}/tests/bin/core_tests" "${BUILD}/tests/bin/load_and_exit"
  "${BUILD}/examples/custom_kernel")
file(GLOB optional_tests "${BUILD}/tests/bin/*_device_tests")
list(APPEND tests ${optional_tests})
file(GLOB libraries "${BUILD}/lib/*.so.*")
file(GLOB plugins "${BUILD}/lib/tenon/plugins/*.so")

# find_runtime(RESULT NAME) appends the library to a list, if the set-up has it.
function(find_runtime result name)
  file(GLOB system /usr/lib/*-linux-gnu)
  find_file(found ${name} NO_CACHE NO_DEFAULT_PATH
    PATHS "${SOURCE}/.env/build/lib" "${SOURCE}/.env/drivers/lib" ${system})
  if(found)
    set(${result} ${${result}} "${found}" PARENT_SCOPE)
  endif()
endfunction()

# The Vulkan plugin opens these late, and looks for them beside libtenon.
if(plugins MATCHES libtenon_vulkan)
  find_runtime(libraries libshaderc.so.1)
  find_runtime(libraries libvulkan.so.1)
endif()
# `check` puts these in reach only on a machine whose drivers do not show without them.
foreach(name libOpenCL.so.1 libEGL.so.1 libGLdispatch.so.0)
  find_runtime(loaders ${name})
endforeach()

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} ${tests}
  LIBRARIES ${libraries} MODULES ${plugins}
  RESOLVED_DEPENDENCIES_VAR needed UNRESOLVED_DEPENDENCIES_VAR unresolved
  CONFLICTING_DEPENDENCIES_PREFIX conflicting
  PRE_EXCLUDE_REGEXES "^(ld-linux|lib(c|m|dl|rt|pthread|tenon|tenon-models))[.-]")

# add(FOLDER RUN_PATH FILES...)
function(add folder run_path)
  file(MAKE_DIRECTORY "${bundle}/${folder}")
  foreach(source IN LISTS ARGN)
    get_filename_component(name "${source}" NAME)
    set(copy "${bundle}/${folder}/${name}")
    execute_process(COMMAND strip -o "${copy}" "${source}" COMMAND_ERROR_IS_FATAL ANY)
    file(READ_ELF "${copy}" RPATH old_path RUNPATH old_run_path)
    string(LENGTH "${old_path}${old_run_path}" room)
    string(LENGTH "${run_path}" wanted)
    if(room GREATER_EQUAL wanted)
      file(RPATH_SET FILE "${copy}" NEW_RPATH "${run_path}")
    endif()
  endforeach()
endfunction()

add(bin "$ORIGIN/../lib" ${programs})
add(tests/bin "$ORIGIN/../../lib" ${tests})
add(lib "$ORIGIN" ${libraries} ${needed})
add(loaders "$ORIGIN" ${loaders})
add(lib/tenon/plugins "$ORIGIN/../.." ${plugins})

foreach(folder tests/plugins tests/plugins/mock tests/plugins/failing tests/plugins/faulty
    tests/plugins/fixed tests/plugins/hip/nvidia)
  file(GLOB test_plugins "${BUILD}/${folder}/*.so")
  add(${folder} "$ORIGIN" ${test_plugins})
endforeach()
file(COPY "${SOURCE}/tests/python" DESTINATION "${bundle}/tests" PATTERN __pycache__ EXCLUDE)
file(GLOB module "${BUILD}/python/tenon/*.so")
if(module)
  add(python/tenon "$ORIGIN/../../lib" ${module})
  file(COPY "${SOURCE}/python/tenon" DESTINATION "${bundle}/python" PATTERN __pycache__ EXCLUDE)
  file(CREATE_LINK ../../bin "${bundle}/python/tenon/bin" SYMBOLIC)
endif()
file(COPY "${SOURCE}/bench" DESTINATION "${bundle}" PATTERN __pycache__ EXCLUDE)
file(COPY_FILE "${SOURCE}/tests/bundle/check.py" "${bundle}/check")

# A machine with PyTorch has the other Python packages of the tests and benchmarks, but seldom this one.
file(GLOB gguf "${SOURCE}/.env/test*/lib/python*/site-packages/gguf")
if(gguf)
  list(GET gguf 0 gguf)
  file(COPY "${gguf}" DESTINATION "${bundle}/tests/python" PATTERN __pycache__ EXCLUDE)
  file(CREATE_LINK ../tests/python/gguf "${bundle}/bench/gguf" SYMBOLIC)
endif()
