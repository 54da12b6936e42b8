add_executable(tenon-bars bars.cpp fusion.cpp quantized.cpp tuning.cpp)

target_link_libraries(tenon-bars PRIVATE Tenon::tenon)
