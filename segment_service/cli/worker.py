"""What `serve --workers N` runs for each worker. It is no command of its own."""

import sys

from segment_service.cli.common import run
from segment_service.server.worker import work

if __name__ == "__main__":
    run(work(*map(int, sys.argv[1:])))
