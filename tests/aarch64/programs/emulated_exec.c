/* Criterion runs each test by executing its own program again, which the host's kernel cannot do unless
 * binfmt_misc is set up. This takes the place of the C library's execve, and starts the emulator. */
#include <unistd.h>

#ifdef SMF_EMULATOR
#include <errno.h>

enum {
    MOST_WORDS = 64
};

__attribute__((visibility("default"))) int execve(const char *path, char *const arguments[],
                                                  char *const environment[]) {
    const char *words[MOST_WORDS + 1] = {SMF_EMULATOR, path};
    int count = 0;
    while (words[count])
        count++;
    for (char *const *argument = arguments + 1; *argument; argument++) {
        if (count == MOST_WORDS) {
            errno = E2BIG;
            return -1;
        }
        words[count++] = *argument;
    }
    return execvpe(words[0], (char *const *)words, environment);
}
#endif
