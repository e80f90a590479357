"""When to ask an edge node for a rebirth: data is QoS 0, so after any sign that some was missed."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ruld.domain.readings import Unusable
from ruld.wire.messages import Outgoing
from ruld.wire.sparkplug_payload import rebirth_request

REORDER_SECONDS = 2.0  # for a gap in `seq` to fill
ANSWER_SECONDS = 4.0
SHORTEST_PAUSE, LONGEST_PAUSE = 10.0, 600.0  # between requests; it grows while they do not help

NodeId = tuple[str, str]  # group and edge node


class Unanswered(Unusable):
    """The edge node sends data, but no birth when it is asked for one."""


@dataclass
class _Sequence:
    expected: int | None = None
    skipped: set[int] = field(default_factory=set)
    asked: float = -math.inf
    pause: float = 0.0


class Rebirths:
    def __init__(self) -> None:
        self._nodes: defaultdict[NodeId, _Sequence] = defaultdict(_Sequence)
        self._due: dict[NodeId, float] = {}
        self._awaited: set[NodeId] = set()

    def ask(self, node_id: NodeId, due: float = -math.inf) -> None:
        self._due[node_id] = min(due, self._due.get(node_id, due))

    def follow(self, node_id: NodeId, seq: int | None, is_birth: bool, now: float) -> None:
        """Call it for each of the edge node's messages but its death."""
        node = self._nodes[node_id]
        if is_birth:
            node.skipped.clear()
            self._due.pop(node_id, None)
            self._awaited.discard(node_id)
        elif node.expected is None:
            self.ask(node_id)
        elif seq is None or seq == (node.expected - 1) % 256:
            return
        elif seq in node.skipped:
            node.skipped.remove(seq)
            if not node.skipped and self._due.get(node_id, -math.inf) > -math.inf:
                del self._due[node_id]
            return
        elif seq != node.expected:
            node.skipped.update((node.expected + step) % 256 for step in range((seq - node.expected) % 256))
            self.ask(node_id, now + REORDER_SECONDS)
        node.expected = ((seq or 0) + 1) % 256

    def requests(self, now: float) -> Iterator[Outgoing | Unusable]:
        """Those that are due, with reports of lost messages and of requests that had no answer."""
        for group, name in sorted(self._awaited):
            node = self._nodes[group, name]
            if (
                node.expected is not None and abs(now - node.asked) >= ANSWER_SECONDS
            ):  # it is known to be alive
                self._awaited.remove((group, name))
                detail = (
                    f"{group}/{name} does not answer rebirth requests, so its steady tags may be unknown: "
                    "restart that edge node, and check that ruld may publish to its NCMD topic"
                )
                yield Unanswered("lost_messages", detail)
        for (group, name), due in list(self._due.items()):
            node = self._nodes[group, name]
            if now < due or (quiet := abs(now - node.asked)) < node.pause:
                continue
            if node.skipped:
                yield Unusable("lost_messages", f"{len(node.skipped)} messages from {group}/{name} were lost")
            del self._due[group, name]
            node.pause = min(2 * node.pause, LONGEST_PAUSE) if quiet < 2 * node.pause else SHORTEST_PAUSE
            node.asked, node.skipped = now, set()
            self._awaited.add((group, name))
            yield Outgoing(f"spBv1.0/{group}/NCMD/{name}", rebirth_request(now), False)
