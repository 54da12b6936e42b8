add_executable(tenon-bars bars.cpp fusion.cpp quantized.cpp tuning.cpp)
target_link_libraries(tenon-bars PRIVATE Tenon::tenon)

if(TARGET Tenon::models)
  add_executable(tenon-contender contender/contender.c contender/tenon_side.c)
  target_link_libraries(tenon-contender PRIVATE Tenon::models)
endif()
