"""`doctor --self-test`: racy and fixed programs that check the ordering rules on a driver.

It uses the first two GPUs; CUDA_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES choose others. The verdicts
follow from the rules, so only the run that holds the earlier access back can show that a rule is
wrong.

It launches no kernel, so it needs no compiler. It provokes no race in a memory pool, which could
fault the GPU. It cannot show that a blocking upload from pageable memory returns early.
"""
