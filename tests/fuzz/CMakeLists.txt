# libFuzzer targets, which `make fuzz` builds and runs. Other builds list them only for clang-tidy.
if(NOT TARGET test_support)
  return()
endif()

add_library(fuzz_support STATIC lines.c command_lines.c replies.c)
target_link_libraries(fuzz_support PUBLIC test_support)

file(GLOB fuzz_sources CONFIGURE_DEPENDS *_fuzz.c)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
