"""Runs the command as on a disk that fills up. Usage: small_disk.py BYTES ARGUMENT...

A limit on the size of files stands in for the disk. Deleting a file makes no room under such a
limit, so it is raised by the size of the ballast that a run deletes for that purpose.
"""

import os
import resource
import sys

from hazard_trace.viewer.cli import main


def set_room(size):
    hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))


def free_ballast(event, arguments):
    path = arguments[0] if event == "os.remove" else ""
    if os.path.basename(path) == "ballast" and os.path.exists(path):
        set_room(resource.getrlimit(resource.RLIMIT_FSIZE)[0] + os.path.getsize(path))


if __name__ == "__main__":
    set_room(int(sys.argv.pop(1)))
    sys.addaudithook(free_ballast)
    sys.exit(main())
