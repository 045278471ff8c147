// Kernels of everyday shapes. precision.txt says how well the bytes of each case must be known.
//
// The value of every load must matter, or nvcc drops a load that the host's compiler keeps. A
// structure goes between memory and a call through a local, or the host does not log the access.
#include "rig/rig.h"

#include "control_flow.h"
#include "data_dependent.h"
#include "elementwise.h"
#include "language.h"
#include "matrices.h"
#include "opaque.h"
#include "parameters.h"
#include "reductions.h"

void launch_cases() {
    elementwise::launch_all();
    matrices::launch_all();
    reductions::launch_all();
    data_dependent::launch_all();
    control_flow::launch_all();
    parameters::launch_all();
    language::launch_all();
    opaque::launch_all();
}
