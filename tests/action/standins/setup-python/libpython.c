/* Stands in for libpython, and holds the launcher's whole program. argv[0] is passed on, so the
   real interpreter takes the launcher for its own executable, and so do its virtual environments. */
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    execv(INTERPRETER, argv);
    perror(INTERPRETER);
    return 126;
}
