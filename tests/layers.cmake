# Checks that includes point one way. LAYERS is the order of gradcheck/'s folders, and PUBLIC lists
# the installed headers.
cmake_minimum_required(VERSION 3.25)

# The catalogue's CUDA kernels report device errors, and are loaded as a module.
set(private_but_open_to_ops gradcheck/device/backend.hpp gradcheck/device/module.hpp)

function(layer_of result path)
  string(REGEX MATCH "^gradcheck/([^/]+)/" _ ${path})
  list(FIND LAYERS "${CMAKE_MATCH_1}" position)
  set(${result} ${position} PARENT_SCOPE)
endfunction()

set(patterns "")
foreach(folder IN ITEMS gradcheck ops properties docs/examples)
  list(APPEND patterns ${ROOT}/${folder}/*.[ch]pp ${ROOT}/${folder}/*.cu ${ROOT}/${folder}/*.cuh)
endforeach()
file(GLOB_RECURSE files RELATIVE ${ROOT} ${patterns})
if(NOT files)
  message(FATAL_ERROR "no sources in ${ROOT}")
endif()

foreach(file IN LISTS files)
  layer_of(own ${file})
  if(file MATCHES "^gradcheck/.*/" AND own EQUAL -1)
    message(SEND_ERROR "${file} is in no layer")
  endif()
  file(STRINGS ${ROOT}/${file} headers REGEX "^#include [<\"]")
  list(TRANSFORM headers REPLACE "^#include .([^>\"]+).*" "\\1")
  foreach(header IN LISTS headers)
    layer_of(other ${header})
    if(own GREATER -1 AND (other GREATER own OR header MATCHES "^(ops/|properties/|tests/|gradcheck/[^/]+$)"))
      message(SEND_ERROR "${file} includes ${header}, from a later layer")
    elseif((file MATCHES "/engine/(truth|noise)/" AND header MATCHES "/engine/(judge|plan)/")
        OR (file MATCHES "/engine/judge/" AND header MATCHES "/engine/plan/"))
      message(SEND_ERROR "${file} includes ${header}, from a later part of the engine")
    elseif(file IN_LIST PUBLIC AND header MATCHES "^(boost|fmt|nlohmann|CLI)/|^pugixml")
      message(SEND_ERROR "the public ${file} includes ${header}, which users need not have")
    elseif((own EQUAL -1 OR file IN_LIST PUBLIC) AND other GREATER -1 AND NOT header IN_LIST PUBLIC
        AND NOT (file MATCHES "^ops/" AND header IN_LIST private_but_open_to_ops))
      message(SEND_ERROR "${file} includes the private ${header}")
    endif()
  endforeach()
endforeach()
