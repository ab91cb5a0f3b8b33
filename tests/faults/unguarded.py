"""`segment-service` with the rewind guard taken out, to show that the fault tests can fail.

It keeps no marks and skips no gap, so it goes on from whatever counter the store has.
"""

from unittest.mock import patch

from segment_service.cli import main
from segment_service.core import rewind
from segment_service.safety.marks import Marks

if __name__ == "__main__":
    with (
        patch.object(Marks, "see", lambda *_: None),
        patch.object(rewind, "safe_counter", lambda highest, *_: highest),
    ):
        main()
