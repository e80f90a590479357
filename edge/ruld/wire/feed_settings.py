"""The `[feed]` and `[cycles]` tables of the daemon's configuration."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from ruld.cycles.measures import How, Measure
from ruld.domain.channels import fold
from ruld.domain.cycle_rule import CycleRule, seconds
from ruld.parsing.times import DateOrder
from ruld.parsing.zones import zone
from ruld.wire.topics import ENGINE, TAG, TopicSettings

NOT_MEASURED = ("cycle", "engine", "time")
SPARKPLUG_TOPICS = "spBv1.0/#"
TELEGRAF_VALUES, OPC_UA_VALUES = ("fields",), ("Payload",)  # what `values` is in those formats


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


# "tags.engine", or ["tags", "engine.id"] where a key holds a dot.
KeyPath = Annotated[
    tuple[str, ...], BeforeValidator(lambda path: path.split(".") if isinstance(path, str) else path)
]
Spellings = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Seconds = Annotated[float, BeforeValidator(seconds), Field(gt=0)]


class CycleSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    running: str | None = None
    every: str | float | None = None
    settle: str | float | None = None
    counter: str | None = None

    @model_validator(mode="after")
    def _is_a_rule(self) -> "CycleSettings":
        _ = self.rule
        return self

    @property
    def rule(self) -> CycleRule:
        return CycleRule.parse(self.running, self.every, self.settle, self.counter)


class Tag(BaseModel):
    """channel = tag * scale + offset"""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    channel: str | None = Field(default=None, min_length=1, max_length=128)
    scale: float = 1.0
    offset: float = 0.0
    aggregate: How = "mean"
    reports: Seconds | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_name(cls, given: object) -> object:
        return {"channel": given} if isinstance(given, str) else given

    @field_validator("scale")
    @classmethod
    def _keeps_the_signal(cls, scale: float) -> float:
        if scale == 0:
            raise ValueError("a scale of 0 would make the channel a constant")
        return scale

    @model_validator(mode="after")
    def _converts_a_measurement(self) -> "Tag":
        if self.channel in NOT_MEASURED and (self.scale, self.offset) != (1, 0):
            raise ValueError(f"the {self.channel} takes no scale or offset")
        return self


class FeedSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal["json", "tags", "sparkplug", "influx"] = "json"
    keep_samples: Seconds = 7 * 86_400.0
    records: KeyPath | None = None
    skip: dict[str, Spellings] = {}
    engine: KeyPath | None = None
    cycle: KeyPath | None = None
    time: KeyPath | None = None
    quality: KeyPath | None = None
    values: KeyPath = ()
    tag_key: str | None = None
    value_key: str | None = None
    quality_key: Spellings = ()
    time_key: str | None = None
    good_quality: tuple[bool | int | str, ...] = Field(
        default=(), min_length=1
    )  # by default, the standard ones
    quality_optional: bool = False
    missing: Annotated[tuple[float | str, ...], BeforeValidator(_listed)] = ()
    timezone: str | None = None
    date_order: DateOrder | None = None
    tag_pattern: str | None = None
    tags: dict[str, Annotated[tuple[Tag, ...], BeforeValidator(_listed), Field(min_length=1)]] = {}
    shared_ids: bool = False
    # Telegraf's:
    name_labels: Spellings = ()
    ignore_labels: Spellings = ()
    # Sparkplug's:
    engine_id: str = "{device}"
    host_id: str | None = Field(default=None, pattern=r"^[^/+#\x00-\x1f]{1,128}$")

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        return zone(name).key

    @field_validator("tag_pattern")
    @classmethod
    def _names_its_parts(cls, pattern: str) -> str:
        try:
            groups = set(re.compile(pattern).groupindex)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if groups - {"engine"} != {"tag"}:
            raise ValueError("it needs a group (?P<tag>...), and may have (?P<engine>...) too")
        return pattern

    @field_validator("engine_id")
    @classmethod
    def _is_a_template(cls, template: str) -> str:
        rest, placeholders = re.subn(r"\{(?:group|node|device)\}", "", template)
        if not placeholders or re.search(r"[{}/+#\\]", rest):
            raise ValueError('it is made of {group}, {node} and {device}, like "{node}-{device}", with no /')
        return template

    @model_validator(mode="after")
    def _agree(self) -> "FeedSettings":
        sources: dict[str, Measure] = {}
        for each in self.measures:
            if (other := sources.setdefault(fold(each.channel), each)) is not each:
                raise ValueError(f"{other.tag} and {each.tag} are both mapped to {each.channel}")
        if self.format != "sparkplug" and self.model_fields_set & {"engine_id", "host_id"}:
            raise ValueError('engine_id and host_id need format = "sparkplug"')
        has_labels = self.format == "influx" or self.values == TELEGRAF_VALUES
        if (self.name_labels or self.ignore_labels) and not has_labels:
            raise ValueError('name_labels and ignore_labels need format = "influx", or values = "fields"')
        if self.format in ("sparkplug", "tags") and self.engine:
            where = "engine_id" if self.format == "sparkplug" else f"{ENGINE} in topics.cycle"
            raise ValueError(f'with format = "{self.format}", an engine is named by {where}, not by engine')
        return self

    @property
    def measures(self) -> tuple[Measure, ...]:
        return tuple(
            Measure(name, tag.channel or name, tag.aggregate, tag.scale, tag.offset, tag.reports)
            for name, tags in self.tags.items()
            for tag in tags
        )

    @property
    def names_engines(self) -> bool:
        """Whether the payload says which engine it is of, so that the topic need not."""
        in_a_tag = any(each.channel == "engine" for each in self.measures)
        in_tag_names = self.tag_pattern is not None and "engine" in re.compile(self.tag_pattern).groupindex
        in_keys = ENGINE in (self.records or ())
        return (
            bool(self.engine) or in_a_tag or in_tag_names or in_keys or self.format in ("sparkplug", "influx")
        )


def topics_for(feed: FeedSettings | None, topics: TopicSettings) -> TopicSettings:
    """With the feed's own default for `cycle`. Raises ValueError if the two do not fit."""
    feed = feed or FeedSettings()
    if feed.format == "sparkplug" and "cycle" not in topics.model_fields_set:
        topics = topics.model_copy(update={"cycle": SPARKPLUG_TOPICS})
    if feed.format == "sparkplug" and not topics.cycle.startswith(SPARKPLUG_TOPICS[:-1]):
        raise ValueError(
            f"Sparkplug is sent under {SPARKPLUG_TOPICS}: leave topics.cycle out, or narrow that"
        )
    if (TAG in topics.cycle) != (feed.format == "tags"):
        raise ValueError(f'format = "tags" in [feed] goes with a topics.cycle like "plant/{ENGINE}/{TAG}"')
    if ENGINE not in topics.cycle and not feed.names_engines:
        raise ValueError(f"topics.cycle needs {ENGINE}, unless [feed] says where a message names its engine")
    return topics
