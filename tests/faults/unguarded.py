"""`segment-service` with the rewind guard taken out, to show that the fault tests can fail.

It keeps no marks and sees no loss, so it goes on from whatever counter the store has.
"""

from unittest.mock import patch

from segment_service.cli import main
from segment_service.safety import rules
from segment_service.safety.guard import Guard
from segment_service.safety.marks import Marks


async def _ignore(*arguments):
    pass


if __name__ == "__main__":
    with (
        patch.multiple(Marks, see_tag=lambda *_: None, see_contact=lambda *_: None),
        patch.object(rules, "verdict", lambda seen: rules.Loss.NONE),
        patch.object(Guard, "report_loss", _ignore),
    ):
        main()
