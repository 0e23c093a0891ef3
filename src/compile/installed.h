/* Where toolkits, conda and Python wheels put NVIDIA's libraries. */
#ifndef SMF_COMPILE_INSTALLED_H
#define SMF_COMPILE_INSTALLED_H

#include "internal/builder.h"

/* As smf_find_installed, but below one toolkit, environment or folder of packages. */
void smf_find_installed_below(const char *folder, const char *file, smf_arena *arena, smf_strings *paths);

#endif
