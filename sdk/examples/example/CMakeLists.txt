cmake_minimum_required(VERSION 3.25)
project(ExamplePlugin LANGUAGES CXX)

if(NOT TARGET Tenon::sdk)
  find_package(TenonSDK REQUIRED)
endif()
tenon_add_plugin(example example.cpp)
