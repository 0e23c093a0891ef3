/* Where toolkits, conda and Python wheels put NVIDIA's libraries. */
#ifndef SMF_COMPILE_INSTALLED_H
#define SMF_COMPILE_INSTALLED_H

#include "base/arena.h"

/* Both add the paths of the files that match a pattern such as "libnvrtc.so.{13,12}", best first. */
void smf_find_installed(const char *file, smf_arena *arena, smf_strings *paths);
/* Below one toolkit, environment or folder of packages. */
void smf_find_installed_below(const char *folder, const char *file, smf_arena *arena, smf_strings *paths);

#endif
