// verdict_pairs NAME [fixed]: races that no plain copy or wait shows, each racy unless fixed.
#include "pairs_callbacks.h"
#include "pairs_lifetimes.h"
#include "pairs_symbols.h"

int main(int count, char** arguments) {
    Rig rig;
    rig.fixed = count > 2;
    programs().at(arguments[1])(rig);
    MUST(cudaDeviceSynchronize());
}
