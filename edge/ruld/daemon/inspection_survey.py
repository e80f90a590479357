"""What else a broker carries, for a dry run whose config fits none of it, and a config that might."""

from collections import defaultdict

from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.fields import parse_json, text
from ruld.wire.influx import InfluxFeed
from ruld.wire.messages import Incoming
from ruld.wire.topics import ENGINE, TAG, Topics

MOST_TOPICS, MOST_SHOWN, SHOWN_BYTES = 5000, 20, 100


class Survey:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._formats: dict[str, str] = {}

    def see(self, topic: str, payload: bytes) -> list[str]:
        """A line for each of the first few topics."""
        found = self._topics.match(topic)
        if topic in self._formats or len(self._formats) >= MOST_TOPICS or (found and found[0] != "cycle"):
            return []
        self._formats[topic] = kind = _format(topic, payload)
        shown = f"{len(payload)} bytes" if kind == "sparkplug" else text(payload[:SHOWN_BYTES])
        return [] if found or len(self._formats) > MOST_SHOWN else [f"not in topics.cycle: {topic}  {shown}"]

    def suggestion(self) -> list[str]:
        """For the commonest kind of topic."""
        alike = defaultdict(list)
        for topic, kind in self._formats.items():
            levels = topic.split("/")
            alike[kind, levels[0], 0 if kind == "sparkplug" else len(levels)].append(levels)
        if not alike:
            return []
        (kind, _, _), topics = max(alike.items(), key=lambda item: len(item[1]))
        lines = [f"{len(topics)} topics are like {'/'.join(topics[0])}. This config may fit them:"]
        if kind != "sparkplug":
            lines += ["  [topics]", f'  cycle = "{_pattern(topics, kind)}"']
        return [*lines, "  [feed]", f'  format = "{kind}"']


def _format(topic: str, payload: bytes) -> str:
    if topic.startswith("spBv1.0/"):
        return "sparkplug"
    try:
        document = parse_json(payload)
    except Unusable:
        first = InfluxFeed(FeedSettings()).samples(Incoming(topic, payload[:4096], 0), "any")[0]
        return "tags" if isinstance(first, Unusable) else "influx"
    if isinstance(document, dict):
        document = document.get("value", document.get("v"))
    return "json" if document is None or isinstance(document, dict | list) else "tags"


def _pattern(topics: list[list[str]], kind: str) -> str:
    """The engine is taken to be the last level that varies."""
    levels = [first if len({first, *rest}) == 1 else "+" for first, *rest in zip(*topics, strict=True)]
    tag = [TAG] if kind == "tags" and len(levels) > 1 else []
    levels = levels[: len(levels) - len(tag)]
    varying = [place for place, level in enumerate(levels) if level == "+"]
    if varying or kind != "influx":
        levels[varying[-1] if varying else len(levels) - 1 if tag else len(levels) // 2] = ENGINE
    return "/".join(levels + tag)
