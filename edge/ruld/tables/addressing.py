"""Checks that a table's engines can be named in topics, before anything is sent or stored."""

from ruld.domain.readings import Unusable
from ruld.errors import UserError
from ruld.tables.history import History
from ruld.tables.table import quoted
from ruld.wire.topics import engine_id


def require_topic_ids(history: History) -> None:
    for life in history.lives:
        try:
            engine_id(life.engine)
        except Unusable as why:
            raise UserError(
                f"{life.source}: {quoted(life.engine)} cannot be part of a topic: {why}"
            ) from None
