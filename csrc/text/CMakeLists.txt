find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

set(binding ${CMAKE_CURRENT_SOURCE_DIR}/_decimals.pyx)
add_custom_command(
  OUTPUT _decimals.c
  COMMAND Python::Interpreter -m cython -3 --module-name reludiff.formats._decimals ${binding}
          --output-file _decimals.c
  DEPENDS ${binding}
  VERBATIM)

python_add_library(_decimals MODULE WITH_SOABI decimals.c ${CMAKE_CURRENT_BINARY_DIR}/_decimals.c)
target_include_directories(_decimals PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(_decimals PRIVATE c_std_11)
install(TARGETS _decimals DESTINATION reludiff/formats)
