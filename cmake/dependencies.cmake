# tilefold_require(NAME) makes a dependency's targets available.
macro(tilefold_require name)
  find_package(${name} REQUIRED)
endmacro()
