"""What the routes share: the application's keys, reading `count`, writing IDs as text or JSON."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from aiohttp import hdrs, web
from multidict import CIMultiDict

from segment_service.node.service import Service
from segment_service.node.stats import Observer, Snapshot
from segment_service.system.tasks import in_turns

from .batches import streamed
from .survey import Surveyor

Gather = Callable[[Sequence[str] | None], Awaitable[list[Snapshot]]]

SERVICE = web.AppKey("service", Service)
OBSERVER = web.AppKey("observer", Observer)
SNAPSHOTS = web.AppKey[Gather]("snapshots")  # of every worker; takes what `Observer.snapshot` does
SURVEYOR = web.AppKey("surveyor", Surveyor)

TAG = "{tag:[^/]+}"  # aiohttp's own pattern leaves out braces
NO_STORE = {"Cache-Control": "no-store"}
TEXT = CIMultiDict({"Content-Type": "text/plain; charset=utf-8", **NO_STORE})
JSON = CIMultiDict({"Content-Type": "application/json", **NO_STORE})
_IDS_PER_TURN = 2000  # written before other callers get the loop again
_ENDINGS = [f"{number:03}" for number in range(1000)]


def count_of(request: web.BaseRequest) -> str:
    """The count as it was sent. `Service.issue` checks it, and refuses a repeated one."""
    return ",".join(request.query.getall("count", ["1"]))


def wants_json(accept: str) -> bool:
    return accepts(accept, "application/json")


def accepts(accept: str, media_type: str) -> bool:
    """Whether the header names this very type."""
    for item in accept.lower().split(",") if media_type in accept.lower() else ():
        kind, *parameters = item.replace(" ", "").replace("\t", "").split(";")
        if kind == media_type:
            return not any(each.rstrip("0.") == "q=" for each in parameters)
    return False


def id_reply(request: web.BaseRequest, issued: int | str) -> web.Response:
    accept = request.headers.get(hdrs.ACCEPT)
    if accept and wants_json(accept):
        return web.Response(body=f'{{"ids": ["{issued}"]}}'.encode(), headers=JSON)
    return web.Response(body=str(issued).encode(), headers=TEXT)


async def ids_reply(request: web.Request, ids: Sequence[int | str]) -> web.Response:
    """For a batch, call `make_room` before drawing it. IDs hold nothing that JSON would escape."""
    if not wants_json(request.headers.get(hdrs.ACCEPT, "")):
        return await list_reply(request, ids, TEXT, "\n")
    return await list_reply(request, ids, JSON, '", "', b'{"ids": ["%s"]}')


async def list_reply(
    request: web.Request,
    ids: Sequence[int | str],
    headers: Mapping[str, str],
    separator: str,
    form: bytes = b"%s",
) -> web.Response:
    """The IDs, with `separator` between them, in place of the `%s` in `form`."""
    return streamed(request, await in_pieces(ids, separator, form), headers)


async def in_pieces(ids: Sequence[int | str], separator: str, form: bytes = b"%s") -> list[bytes]:
    if len(ids) <= _IDS_PER_TURN:
        return [form % as_text(separator, ids).encode()]
    before, _, after = form.partition(b"%s")
    pieces = []
    async for some in in_turns(ids, _IDS_PER_TURN):
        pieces.append(before + as_text(separator, some).encode())
        before = separator.encode()
    pieces[-1] += after
    return pieces


def as_text(separator: str, ids: Sequence[int | str]) -> str:
    if not isinstance(ids, range) or len(ids) < 20 or ids[0] < 1000 or not 0 < ids.step < 50:
        return separator.join(map(str, ids))
    # IDs in one thousand share all but their last digits, so one join writes them all.
    runs = []
    while ids:
        thousands, first = divmod(ids[0], 1000)
        endings = _ENDINGS[first :: ids.step][: len(ids)]
        runs.append(f"{thousands}{f'{separator}{thousands}'.join(endings)}")
        ids = ids[len(endings) :]
    return separator.join(runs)
