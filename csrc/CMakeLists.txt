cmake_minimum_required(VERSION 3.20)
project(reludiff LANGUAGES C)

option(RELUDIFF_WERROR "Treat warnings as errors" OFF)
set(RELUDIFF_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(RELUDIFF_SANITIZE)
  add_compile_options(-fsanitize=${RELUDIFF_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${RELUDIFF_SANITIZE})
endif()

# The core, which knows nothing of Python.
file(GLOB sources CONFIGURE_DEPENDS support/*.c relax/*.c passes/*.c windows/*.c tune/*.c search/*.c)
add_library(core STATIC ${sources} kernels/dispatch.c kernels/portable.c)
target_include_directories(core PUBLIC .)
# -Werror=switch holds in every build: it is what stops an rd_kind that has no descriptor.
target_compile_options(core PRIVATE -Wall -Wextra -Wshadow -Wconversion -Werror=switch
                                    -fno-math-errno -fno-trapping-math -ffp-contract=fast
                                    $<$<BOOL:${RELUDIFF_WERROR}>:-Werror>)
find_package(Threads REQUIRED)
target_link_libraries(core PUBLIC Threads::Threads m)

# Vector flags stay on the kernels, so the rest runs on any processor.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  target_sources(core PRIVATE kernels/avx2.c kernels/avx512.c)
  target_compile_definitions(core PRIVATE RD_X86_KERNELS)
  set_source_files_properties(kernels/avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(kernels/avx512.c PROPERTIES COMPILE_OPTIONS
                              "-mavx512f;-mavx512dq;-mavx512vl;-mfma")
endif()

# Watching the scope of a tile's sums would keep them out of registers, and slow the tests sevenfold.
if(RELUDIFF_SANITIZE MATCHES address)
  file(GLOB kernels kernels/*.c)
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS
                                                 -O2 -fno-sanitize-address-use-after-scope)
endif()

# A Cython module of the package, from binding/NAME.pyx.
function(add_binding package name)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/binding)
  add_custom_command(
    OUTPUT ${name}.c
    COMMAND Python::Interpreter -m cython -3 --module-name ${package}.${name} -I ${folder}
            ${folder}/${name}.pyx --output-file ${name}.c
    DEPENDS ${folder}/${name}.pyx ${folder}/core.pxd
    VERBATIM)
  python_add_library(${name} MODULE WITH_SOABI ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  target_link_libraries(${name} PRIVATE core)
  string(REPLACE "." "/" destination ${package})
  install(TARGETS ${name} DESTINATION ${destination})
endfunction()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  add_binding(reludiff _floating)
  add_binding(reludiff.engine _native)
  add_binding(reludiff.formats _decimals)
endif()
