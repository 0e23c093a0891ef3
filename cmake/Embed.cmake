# A script: writes OUTPUT, which defines the smf_embedded_file list NAME from ROOT/PATTERN.
file(GLOB_RECURSE files RELATIVE "${ROOT}" "${ROOT}/${PATTERN}")
list(SORT files)
set(entries "")
foreach(file IN LISTS files)
  file(READ "${ROOT}/${file}" hex HEX)
  file(SIZE "${ROOT}/${file}" size)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND entries "    {\"${file}\", \"${escaped}\", ${size}},\n")
endforeach()
file(WRITE "${OUTPUT}"
  "#include \"base/embedded.h\"\n\nconst smf_embedded_file ${NAME}[] = {\n${entries}    {NULL, NULL, 0},\n};\n")
