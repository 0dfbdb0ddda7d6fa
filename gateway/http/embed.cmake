# Writes the table that assets.h declares. The files become C arrays, which unlike assembler
# includes survive link-time optimisation. Takes OUTPUT, and the lists ROUTES and FILES.
set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

foreach(route file IN ZIP_LISTS ROUTES FILES)
  string(MD5 name ${route})
  cmake_path(GET file EXTENSION LAST_ONLY extension)
  file(SIZE ${file} size)
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
  string(APPEND rows "    {\"${route}\", \"${type${extension}}\", {file_${name}, ${size}}},\n")
  string(APPEND arrays "static const char file_${name}[] = \"${bytes}\";\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"gateway/http/assets.h\"\n${arrays}"
                     "const struct asset assets[] = {\n${rows}    {0},\n};\n")
