"""Checks that a table's engines can be named in topics, before anything is sent or stored."""

from ruld.domain.readings import Unusable
from ruld.errors import UserError
from ruld.tables.history import History
from ruld.tables.table import quoted
from ruld.wire.topics import component_name, engine_id


def require_topic_ids(history: History) -> None:
    for life in history.lives:
        try:
            engine_id(name := life.engine)
            for event in life.component_events:
                component_name(name := event.component or "")
        except Unusable as why:
            raise UserError(f"{life.source}: {quoted(name)} cannot be part of a topic: {why}") from None
