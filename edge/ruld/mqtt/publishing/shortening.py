"""Makes an alert, a rejection or a status fit a broker's packet size."""

from typing import Any

import msgspec

NEVER_CUT = ("engine", "instance")
SHORT_TEXT = 32  # characters; ids, times and the names of reasons are no longer
LAST_TO_GO = ("time", "cycle", "life", "id", "engine", "truncated")  # in this order, after all other keys
VERDICTS = ("level", "state", "reason")  # the first of these that a message has always stays

_encode = msgspec.json.encode


def shorten(payload: bytes, room: int) -> bytes:
    """Cut long texts and lists, then drop keys, and add `"truncated": true`. The result may not fit."""
    try:
        document = msgspec.json.decode(payload, type=dict[str, Any])
    except msgspec.DecodeError:
        return payload
    document["truncated"] = True
    verdict = next((key for key in VERDICTS if key in document), None)
    spare = [key for key in document if key != verdict and key not in LAST_TO_GO] + list(LAST_TO_GO)
    while len(shortened := _encode(document)) > room:
        if long := [key for key, value in document.items() if key not in NEVER_CUT and _can_be_cut(value)]:
            key = max(long, key=lambda key: len(_encode(document[key])))
            document[key] = document[key][: len(document[key]) * 3 // 4]
        elif spare:
            document.pop(spare.pop(0), None)
        else:
            break
    return shortened


def _can_be_cut(value: object) -> bool:
    return bool(value) if isinstance(value, list) else isinstance(value, str) and len(value) > SHORT_TEXT
