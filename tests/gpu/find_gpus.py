"""The step that makes a target of each runtime with a GPU. Usage: find_gpus STANDIN_OR_NOTHING"""

import sys
from dataclasses import asdict
from typing import Any

from hazard_trace.tracer.doctor.child import NoAnswer, ask
from hazard_trace.viewer.workflows.self_test.bindings import GPUS, Cuda, NoGpuError

from .steps import skip
from .target import Target

_SECONDS = 40


def describe(runtime: str) -> dict[str, Any]:
    """Runs in a child, since a driver can crash or hang."""
    try:
        gpu = GPUS[runtime]()
        names = [gpu.device_name(device) for device in range(gpu.device_count())]
    except NoGpuError as error:
        return {"absence": str(error)}
    if not names:
        return {"absence": "the driver finds none"}
    capability = gpu.compute_capability(0) if isinstance(gpu, Cuda) else 0
    target = Target(runtime, None, gpu.driver_version(), capability, gpu.is_shared())
    return {"names": names, "target": asdict(target)}


def find_real_gpus() -> int:
    from gpu import find_gpus  # The child finds a function by its module, which is not __main__.

    answers = {runtime: ask(find_gpus.describe, runtime, timeout=_SECONDS) for runtime in GPUS}
    found, failed = False, False
    for runtime, answer in answers.items():
        if isinstance(answer, NoAnswer):
            print(f"{runtime}: the driver does not work: {answer.reason}")
            failed = True
        elif "absence" in answer:
            print(f"{runtime}: {answer['absence']}")
        else:
            target = Target(**answer["target"])
            sharing = "" if target.is_shared else "; one process at a time"
            print(f"{runtime} {target.driver_version}: {', '.join(answer['names'])}{sharing}")
            target.save()
            found = True
    if not found and not failed:
        skip(
            "No GPU was found. Install NVIDIA's driver or ROCm, or give the container a GPU; "
            "`make test-gpu SIMULATE=cuda` rehearses without one"
        )
    return int(failed)


def main(standin: str) -> int:
    if not standin:
        return find_real_gpus()
    Target(standin.partition("-")[0], standin).save()
    print(f"the stand-in {standin}, which skips kernels, so no result is checked")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
