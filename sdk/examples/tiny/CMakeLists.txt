cmake_minimum_required(VERSION 3.25)
project(TinyPlugin LANGUAGES C)

if(NOT TARGET Tenon::abi)
  find_package(TenonSDK REQUIRED)
endif()
tenon_add_plugin(tiny tiny.c)
