add_executable(tenon-bars bars.cpp fusion.cpp quantized.cpp tuning.cpp)
set_source_files_properties(bars.cpp quantized.cpp tuning.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(tenon-bars PRIVATE Tenon::tenon)
