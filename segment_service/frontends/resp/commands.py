"""Which commands there are, and what to use in place of those that are not."""

from segment_service.errors import BadInputError

from .parsing import MAX_WORDS
from .replies import RedisError, quoted

DRAWS = (b"INCR", b"INCRBY", b"LPOP")

# The least and the most arguments of each command.
_ARGUMENTS = {
    b"INCR": (1, 1),
    b"INCRBY": (2, 2),
    b"LPOP": (1, 2),
    b"EXISTS": (1, MAX_WORDS),
    b"SETNX": (2, 2),
    b"SET": (3, MAX_WORDS),
    b"AUTH": (1, 2),
    b"PING": (0, 1),
    b"ECHO": (1, 1),
    b"SELECT": (1, 1),
    **dict.fromkeys((b"MULTI", b"EXEC", b"DISCARD", b"UNWATCH", b"QUIT", b"RESET"), (0, 0)),
    **dict.fromkeys((b"HELLO", b"INFO", b"COMMAND"), (0, MAX_WORDS)),
    **dict.fromkeys((b"CLIENT", b"CONFIG"), (1, MAX_WORDS)),
}

_ADVICE = {
    b"GET MGET GETEX GETDEL GETSET LINDEX LRANGE": (
        "a read may be cached or repeated, so it never issues. "
        "Use INCR for the next ID, or `segment-service tag list` to see the counters"
    ),
    b"SET SETEX PSETEX MSET MSETNX LPUSH RPUSH": (
        "use `segment-service tag create` to make a counter, and `tag advance` to raise it"
    ),
    b"DECR DECRBY DEL UNLINK FLUSHDB FLUSHALL RENAME EXPIRE PEXPIRE EXPIREAT PEXPIREAT": (
        "a counter never goes back or away, or its IDs would repeat. "
        "For numbers that start again each day or year, use LPOP on a series"
    ),
    b"KEYS SCAN TYPE TTL PTTL DBSIZE LLEN": "use `segment-service tag list`",
    b"RPOP BLPOP BRPOP LMPOP SPOP": "use LPOP",
    b"INCRBYFLOAT HINCRBY EVAL EVALSHA WATCH": "use INCR or INCRBY, on one tag for each counter",
}
_INSTEAD = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def check(name: bytes, words: list[bytes]) -> None:
    """Refuse a command that this server lacks, or that has too few or too many arguments."""
    sets_only_a_new_key = name == b"SET" and b"NX" in map(bytes.upper, words[3:])
    if (advice := _INSTEAD.get(name)) and not sets_only_a_new_key:
        raise BadInputError(f"this ID server has no {name.decode()}: {advice}")
    if name not in _ARGUMENTS:
        detail = f"{quoted(words[0])}. This ID server has INCR, INCRBY and LPOP"
        raise RedisError("ERR unknown command", detail)
    least, most = _ARGUMENTS[name]
    if not least <= len(words) - 1 <= most:
        raise BadInputError(f"wrong number of arguments for {name.decode()}")
