// rule_pairs NAME [fixed]: the programs of tests/programs/pairs_*.h, for a machine with one GPU.
#include <cstring>

#include "pairs.h"
#include "pairs_graphs.h"
#include "pairs_memory.h"
#include "pairs_streams.h"

int main(int count, char** arguments) {
    Rig rig;
    rig.fixed = count > 2 && std::strcmp(arguments[2], "fixed") == 0;
    programs().at(arguments[1])(rig);
    MUST(GPU(DeviceSynchronize)());
}
