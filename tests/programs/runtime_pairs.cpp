// runtime_pairs NAME [fixed]: a program for each ordering rule of CUDA and HIP, racy unless fixed.
#include <cstring>

#include "pairs.h"
#include "pairs_batches.h"
#include "pairs_graphs.h"
#include "pairs_memory.h"
#include "pairs_streams.h"

int main(int count, char** arguments) {
    Rig rig;
    rig.fixed = count > 2 && std::strcmp(arguments[2], "fixed") == 0;
    programs().at(arguments[1])(rig);
    for (int device : {0, 1}) {
        MUST(GPU(SetDevice)(device));
        MUST(GPU(DeviceSynchronize)());
    }
}
