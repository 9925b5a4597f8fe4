# xbuild's toolchain file for a cross build. Its values come from the environment, so that this
# text is the same in every directory.

if(DEFINED ENV{XBUILD_USER_TOOLCHAIN_FILE})
  include("$ENV{XBUILD_USER_TOOLCHAIN_FILE}")
endif()

foreach(_xbuild_name $ENV{XBUILD_INHERITED})
  if(NOT ${_xbuild_name})
    set(${_xbuild_name} "$ENV{XBUILD_${_xbuild_name}}")
  endif()
endforeach()
