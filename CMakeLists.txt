cmake_minimum_required(VERSION 3.25)
project(weir VERSION 1.0.0 LANGUAGES C)

set(WEIR_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")
option(WEIR_FUZZ "Build for libFuzzer; needs clang and WEIR_SANITIZE" OFF)
option(WEIR_COVERAGE "Count the lines that run, for gcov" OFF)
option(WEIR_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Assertions guard stored data, so they stay on in every build.
set(CMAKE_C_FLAGS_RELEASE "-O3 -g -fno-plt")

add_compile_definitions(_GNU_SOURCE WEIR_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -fstack-protector-strong $<$<BOOL:${WEIR_WERROR}>:-Werror>)
include_directories(${PROJECT_SOURCE_DIR})
if(WEIR_SANITIZE)
  add_compile_options(-O1 -fsanitize=${WEIR_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WEIR_SANITIZE})
endif()
if(WEIR_COVERAGE)
  add_compile_options(-O1 --coverage -fprofile-update=atomic)
  add_link_options(--coverage)
endif()
if(WEIR_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_compile_definitions(__SANITIZE_ADDRESS__) # as gcc would
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(STORE_LIBS REQUIRED IMPORTED_TARGET libsodium libisal libzstd liblzf)
pkg_check_modules(BROKER_LIBS REQUIRED IMPORTED_TARGET libevent_core libevent_extra luajit msgpack
                  libcrypto libssl jansson jose libxxhash)
# Its pkg-config file would bring in a second libevent.
find_library(EVENT_OPENSSL event_openssl REQUIRED)
# Its pkg-config file would bring in a second Lua.
find_library(LUA_CJSON lua5.1-cjson REQUIRED)
pkg_check_modules(GATEWAY_LIBS REQUIRED IMPORTED_TARGET libwebsockets libuv)
find_library(HTTP_PARSER http_parser REQUIRED)
pkg_check_modules(CLI_LIBS REQUIRED IMPORTED_TARGET hiredis libsystemd)

# Each layer is a library that links only the one below it.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

add_layer(store PkgConfig::STORE_LIBS Threads::Threads m)
add_layer(broker store ${LUA_CJSON} ${EVENT_OPENSSL} PkgConfig::BROKER_LIBS)
add_layer(gateway broker ${HTTP_PARSER} PkgConfig::GATEWAY_LIBS)
add_layer(cli gateway PkgConfig::CLI_LIBS)

# What the gateway serves from inside the binary: each route, and its file.
find_path(DYGRAPHS dygraph.min.js PATHS /usr/share/javascript/dygraphs REQUIRED)
set(routes /weir.js /chat /chat.css /chat.js /console/dygraph.js /console/dygraph.css)
set(files gateway/client/weir.js docs/examples/chat.html docs/examples/chat.css
          docs/examples/chat.js)
list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/)
list(APPEND files ${DYGRAPHS}/dygraph.min.js ${DYGRAPHS}/dygraph.min.css)
set(console ${PROJECT_SOURCE_DIR}/gateway/console)
file(GLOB_RECURSE pages CONFIGURE_DEPENDS RELATIVE ${console}
     ${console}/*.html ${console}/*.css ${console}/*.js ${console}/*.svg)
foreach(page IN LISTS pages)
  string(REPLACE /console/index.html / route /console/${page})
  list(APPEND routes ${route})
  list(APPEND files ${console}/${page})
endforeach()
set(embed ${PROJECT_SOURCE_DIR}/gateway/http/embed.cmake)
add_custom_command(OUTPUT embedded.c DEPENDS ${embed} ${files} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.c "-DROUTES=${routes}"
                           "-DFILES=${files}" -P ${embed})
target_sources(gateway PRIVATE embedded.c)

if(NOT WEIR_SANITIZE)
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(store PUBLIC PkgConfig::JEMALLOC)
endif()

add_executable(weir main.c)
target_link_libraries(weir PRIVATE cli)
target_link_options(weir PRIVATE LINKER:-z,relro,-z,now)

add_subdirectory(packaging)

enable_testing()
add_subdirectory(tests/unit EXCLUDE_FROM_ALL)
add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
add_subdirectory(tests/bench EXCLUDE_FROM_ALL)
