// A wait that takes time. SLOW_WAIT names two descriptors: it writes to one, and reads the other.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

extern "C" int cudaDeviceSynchronize() {
    int entered = -1, go_on = -1;
    char byte = 0;
    std::sscanf(std::getenv("SLOW_WAIT"), "%d %d", &entered, &go_on);
    return write(entered, &byte, 1) != 1 || read(go_on, &byte, 1) != 1;
}
