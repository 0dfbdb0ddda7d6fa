# libFuzzer targets, which `make fuzz` builds and runs. Other builds list them only for clang-tidy.
add_executable(rdb_fuzz rdb_fuzz.c)
add_executable(storage_fuzz storage_fuzz.c ../unit/support/fake_disk.c)
add_executable(gateway_fuzz gateway_fuzz.c)
target_link_libraries(gateway_fuzz PRIVATE gateway)
foreach(name rdb_fuzz storage_fuzz gateway_fuzz)
  target_link_libraries(${name} PRIVATE store)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
