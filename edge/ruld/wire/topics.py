"""Every topic that ruld reads or writes."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator

from ruld.domain.readings import Unusable

ENGINE, TAG, INSTANCE, COMPONENT = "{engine}", "{tag}", "{instance}", "{component}"
OUTPUTS = ("status", "rejected", "receipt", "rul", "alert", "component_rul", "component_alert")
LONGEST_ID = 128  # characters
Inbound = Literal["cycle", "event"]
_NOT_IN_A_LEVEL = re.compile(r"[/+#\\]").search


def engine_id(name: object) -> str:
    return _one_level(name, "bad_engine_id", "an engine's id")


def component_name(name: object) -> str:
    return _one_level(name, "bad_event", "a component's name")


def _one_level(name: object, reason: str, what: str) -> str:
    """The name, if it can stand as one level of a topic, a metric's label and a cell of a table."""
    if not isinstance(name, str) or not 0 < len(name := name.strip()) <= LONGEST_ID:
        raise Unusable(reason, f"{what} is text of 1 to {LONGEST_ID} characters")
    if not name.isprintable() or _NOT_IN_A_LEVEL(name):
        raise Unusable(reason, f"{what} is printable, and has no /, +, # or backslash")
    return name


class TopicSettings(BaseModel):
    """`filters` narrows the subscription, so that instances can split a fleet between them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cycle: str = "engines/{engine}/cycle"
    event: str = "engines/{engine}/event"
    rul: str = "engines/{engine}/rul"
    alert: str = "engines/{engine}/alert"
    status: str = "ruld/{instance}/status"
    rejected: str = "ruld/{instance}/rejected"
    receipt: str = "ruld/{instance}/receipt"
    filters: tuple[str, ...] = ()

    @field_validator("cycle", "event", "rul", "alert", "status", "rejected", "receipt")
    @classmethod
    def _is_a_pattern(cls, pattern: str, info: ValidationInfo) -> str:
        _check_filter(pattern)
        rest = pattern.replace(TAG, "", 1) if info.field_name == "cycle" else pattern
        if re.search("[{}]", rest.replace(ENGINE, "").replace(INSTANCE, "")):
            raise ValueError(f"the only placeholders are {ENGINE}, {INSTANCE} and, once in cycle, {TAG}")
        if info.field_name not in ("cycle", "event") and re.search("[+#]", pattern):
            raise ValueError("ruld publishes to this topic, so it cannot have + or #")
        allowed = {"cycle": (0, 1), "status": (0,), "rejected": (0,), "receipt": (0,)}.get(
            info.field_name or "", (1,)
        )
        if pattern.count(ENGINE) not in allowed:
            raise ValueError(f"it must have {ENGINE} once" if 1 in allowed else f"it cannot have {ENGINE}")
        return pattern

    @field_validator("filters")
    @classmethod
    def _are_filters(cls, filters: tuple[str, ...]) -> tuple[str, ...]:
        for each in filters:
            _check_filter(each)
        return filters

    @model_validator(mode="after")
    def _are_distinct(self) -> "TopicSettings":
        if len({self.cycle, self.event, self.rul, self.alert, self.status, self.rejected, self.receipt}) < 7:
            raise ValueError("two topics have the same pattern")
        return self


def _check_filter(text: str) -> None:
    if text.startswith(("$share/", "$queue/")):
        raise ValueError(
            "a shared subscription deals an engine's readings out between consumers, and each needs the "
            "whole history: split the engines between instances with topics.filters"
        )
    if not 0 < len(text) <= 1024 or not text.isprintable():
        raise ValueError("a topic is 1 to 1024 printable characters")
    levels = text.split("/")
    if any(len(level) > 1 and re.search("[+#]", level) for level in levels) or "#" in levels[:-1]:
        raise ValueError("+ must be a whole level of a topic, and # the whole of the last")


class Topics:
    def __init__(
        self, settings: TopicSettings | None = None, instance: str = "ruld", of_kinds: Sequence[str] = ()
    ) -> None:
        """`of_kinds` are more patterns for `cycle`."""
        settings = settings or TopicSettings()
        self.settings, self.instance = settings, instance
        others = (
            Topics(settings.model_copy(update={"cycle": pattern}), instance)
            for pattern in dict.fromkeys(of_kinds)
            if pattern != settings.cycle
        )
        self.patterns = {
            name: pattern.replace(INSTANCE, instance)
            for name, pattern in settings.model_dump(exclude={"filters"}).items()
        }
        for name in ("rul", "alert"):
            self.patterns[f"component_{name}"] = _of_a_component(self.patterns[name])
        self.status, self.rejected = self.patterns["status"], self.patterns["rejected"]
        self.receipt = self.patterns["receipt"]
        self.all_receipts = "/".join(
            "+" if INSTANCE in level else level for level in settings.receipt.split("/")
        )
        self._inputs = sorted((self, *others), key=lambda each: _breadth(each.filter("cycle")))
        self.filters: Sequence[str] = settings.filters or (
            *dict.fromkeys(each.filter("cycle") for each in self._inputs),
            self.filter("event"),
        )
        self._matchers = {name: _matcher(pattern) for name, pattern in self.patterns.items()}
        # A wide filter brings back what other instances publish, too.
        for name in ("status", "rejected", "receipt"):
            self._matchers[name] = _matcher(getattr(settings, name).replace(INSTANCE, ENGINE, 1))
        self._any = re.compile(
            "|".join(
                f"(?P<{name}>{re.sub(r'P<(engine|tag|component)>', ':', self._matchers[name].pattern)})"
                for name in (*OUTPUTS, "event", "cycle")
            ),
            re.DOTALL,
        )
        self._cached_route = lru_cache(maxsize=2**15)(self._route)

    def filter(self, name: str) -> str:
        """The MQTT filter for one of the patterns, for every engine."""
        levels = self.patterns[name].split("/")
        return "/".join("+" if re.search("{(engine|tag|component)}", level) else level for level in levels)

    def of(self, name: str, engine: str, component: str | None = None) -> str:
        """An engine's `cycle`, `event`, `rul` or `alert` topic, or a component's `rul` or `alert`."""
        if component is None:
            return self.patterns[name].replace(ENGINE, engine)
        before, _, after = self.patterns[f"component_{name}"].partition(COMPONENT)
        return before.replace(ENGINE, engine) + component + after

    def match(self, topic: str) -> tuple[str, str | None] | None:
        """The name of the pattern that a topic fits, and the engine in it."""
        if (found := self._any.fullmatch(topic)) and (name := found.lastgroup) and name != "cycle":
            return name, self._parts(name, topic).get("engine")
        if own := self.of_input(topic):
            return "cycle", own._parts("cycle", topic).get("engine")
        return None

    def of_input(self, topic: str) -> "Topics | None":
        """Those with the narrowest pattern for `cycle` that this topic fits."""
        return next((each for each in self._inputs if each._matchers["cycle"].fullmatch(topic)), None)

    def tag(self, topic: str) -> str:
        """What stands for `{tag}` in a topic that fits `cycle`."""
        return self._parts("cycle", topic)["tag"]

    def _parts(self, name: str, topic: str) -> dict[str, str]:
        found = self._matchers[name].fullmatch(topic)
        return found.groupdict() if found else {}

    def route(self, topic: str) -> tuple[Inbound, str | None] | None:
        """What kind of input a topic carries, and for which engine. None for ruld's own output."""
        return self._cached_route(topic) if len(topic) <= 2 * LONGEST_ID else self._route(topic)

    def _route(self, topic: str) -> tuple[Inbound, str | None] | None:
        found = self.match(topic)
        if found is None:
            raise Unusable("unknown_topic", "the topic fits neither topics.cycle nor topics.event")
        name, engine = found
        if name not in ("cycle", "event"):
            return None
        return "cycle" if name == "cycle" else "event", None if engine is None else engine_id(engine)


def _breadth(topic_filter: str) -> tuple[bool, int, int]:
    return topic_filter.endswith("#"), topic_filter.count("+"), -len(topic_filter)


def _of_a_component(pattern: str) -> str:
    """Its levels follow the engine's."""
    return re.sub(f"({re.escape(ENGINE)}[^/]*)", rf"\1/components/{COMPONENT}", pattern)


def _matcher(pattern: str) -> re.Pattern[str]:
    source = re.escape(pattern).replace(re.escape(ENGINE), "(?P<engine>[^/]*)").replace(r"\+", "[^/]*")
    source = source.replace(re.escape(COMPONENT), "(?P<component>[^/]*)")
    # At the end, a tag may span levels, if `filters` lets such topics in.
    source = source.replace(re.escape(TAG), "(?P<tag>.*)" if pattern.endswith(TAG) else "(?P<tag>[^/]*)")
    return re.compile(source.replace(r"/\#", "(?:/.*)?").replace(r"\#", ".*"), re.DOTALL)
