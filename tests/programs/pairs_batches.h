// Batches of copies.
#pragma once

#include "pairs.h"

// Unlike a plain copy, it reads even a pageable source in the stream's order.
PROGRAM(batch_copy) {
    copy_batch({{rig.other_device, rig.pinned}, {rig.device, rig.pageable}}, rig.one);
    rig.wait_if_fixed(rig.one);
    ++rig.pageable[0];
}

PROGRAM(batch_source_freed) {
    copy_batch({{rig.device, rig.pageable, rig.fixed ? kDuringCall : kInStream}}, rig.one);
    std::free(rig.pageable);
}

PROGRAM(batch_source_at_any_time) {
    copy(rig.pinned, rig.other_device, rig.one);
    copy_batch({{rig.device, rig.pinned, rig.fixed ? kInStream : kAnyTime}}, rig.one);
}

PROGRAM(batch_against_stream) {
    copy_batch({{rig.device, rig.pinned}, {rig.other_device, rig.pinned}}, rig.one);
    rig.order_if_fixed(rig.one, rig.two);
    fill(rig.other_device, rig.two);
}

// The copies of one batch have no order among them, but all have it with the stream's other work.
PROGRAM(batch_against_itself) {
    fill(rig.device, rig.one);
    copy_batch({{rig.device, rig.pinned}, {rig.fixed ? rig.other_device : rig.device, rig.pinned}},
               rig.one);
    fill(rig.device, rig.one);
}
