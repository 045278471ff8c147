"""The step that runs `doctor --self-test`."""

import subprocess
import sys

from .recording import TOOL, open_target

if __name__ == "__main__":
    sys.exit(subprocess.call([*TOOL, "doctor", "--self-test", *open_target().simulation]))
