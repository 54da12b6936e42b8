tenon_add_test(models_tests SOURCES sampler_test.cpp LIBRARIES Tenon::models)
