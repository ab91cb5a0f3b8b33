import itertools
import json
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import pytest

from segment_service.core.alphabet import BASE32
from segment_service.core.decode import decode
from segment_service.generators.ulid import make_ulids, next_heads, ulid_texts
from segment_service.generators.uuid import make_uuids
from tests.support.product import clean_environment
from tests.support.programs import find_program

MAKERS = {**{f"v{v}": partial(make_uuids, v) for v in (1, 4, 6, 7)}, "ulid": make_ulids}

FORKS = """
import ctypes, os, sys
from segment_service.generators.ulid import make_ulids
from segment_service.generators.uuid import make_uuids

def draw(count):
    ids = make_ulids(count) + [id for v in (1, 4, 6, 7) for id in make_uuids(v, count)]
    with open(f"{sys.argv[1]}/{os.getpid()}", "a") as file:
        print(*ids, file=file)

draw(1)
for fork in [os.fork, ctypes.PyDLL(None).fork] * 4:
    if fork() == 0:
        draw(10_000)
        os._exit(0)
draw(10_000)
assert [os.wait()[1] for _ in range(8)] == [0] * 8
"""

STEPS_BACK = """
import json, os, time
from segment_service.generators.ulid import make_ulids
from segment_service.generators.uuid import make_uuids

ids = {"ulid": [], 1: [], 6: [], 7: []}
for moment in ["2030-01-01 00:00:10", "2030-01-01 00:00:00"] * 2:
    os.environ["FAKETIME"] = moment
    assert time.strftime("%F %T", time.gmtime()) == moment
    for kind, made in ids.items():
        made += make_ulids(100) if kind == "ulid" else make_uuids(kind, 100)
print(json.dumps(ids))
"""


def run_with_frozen_clock(script, *arguments, **env):
    library = find_program("/usr/lib/*/faketime/libfaketimeMT.so.1", package="libfaketime")
    frozen = {"LD_PRELOAD": library, "FAKETIME": "2030-01-01 00:00:00", "TZ": "UTC"}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, env=clean_environment(frozen | env), timeout=120)


@pytest.mark.parametrize("version", [1, 4, 6, 7])
def test_uuids_are_canonical_and_of_their_version(version):
    for text in make_uuids(version, 100):
        parsed = uuid.UUID(text)
        assert (str(parsed), parsed.version, parsed.variant) == (text, version, uuid.RFC_4122)


@pytest.mark.parametrize("version", [1, 6])
def test_the_node_is_random_and_no_mac(version):
    nodes = {uuid.UUID(make_uuids(version, 1)[0]).node for _ in range(20)}
    assert len(nodes) == 20
    assert all(node >> 40 & 1 for node in nodes)


@pytest.mark.parametrize("kind", ["v7", "ulid"])
def test_a_million_strictly_increase(kind):
    texts = [text for count in (1, 999, 9000) * 100 for text in MAKERS[kind](count)]
    assert len(texts) == 1_000_000
    assert all(a < b for a, b in pairwise(texts))
    number = BASE32.decode if kind == "ulid" else lambda text: uuid.UUID(text).int
    assert all(a < b for a, b in pairwise(map(number, texts[:20_000])))


def test_ulids_carry_into_the_higher_characters():
    heads = next_heads(0, 5, 2**40 - 3, 6)
    assert [BASE32.decode(text) >> 40 for text in ulid_texts(heads)] == list(heads)
    assert [decode(text).unix_ms for text in ulid_texts(heads)] == [5, 5, 5, 6, 6, 6]


def test_a_ulid_does_not_give_its_neighbours_away():
    numbers = [BASE32.decode(text) for text in make_ulids(1000) + make_ulids(1)]
    steps = {later - earlier for earlier, later in itertools.pairwise(numbers)}
    assert min(steps) > 0
    assert len(steps) > 990


@pytest.mark.parametrize("kind", MAKERS)
def test_threads_get_distinct_values(kind):
    with ThreadPoolExecutor(64) as pool:
        assert (
            len({text for made in pool.map(MAKERS[kind], [10] * 1000) for text in made}) == 10_000
        )


def test_forks_in_python_and_in_c_repeat_nothing_under_a_frozen_clock(tmp_path):
    run_with_frozen_clock(FORKS, tmp_path)
    ids = [id for file in tmp_path.iterdir() for id in file.read_text().split()]
    assert len(set(ids)) == len(ids) == 5 * (1 + 9 * 10_000)


def test_a_clock_that_steps_back_breaks_neither_order_nor_uniqueness():
    ids = json.loads(run_with_frozen_clock(STEPS_BACK, FAKETIME_NO_CACHE=1))
    assert [len(set(made)) for made in ids.values()] == [400] * 4
    assert (ids["ulid"], ids["7"]) == (sorted(ids["ulid"]), sorted(ids["7"]))
