"""Channel names: which spellings mean the same channel, and what the field calls it."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

# Saxena et al. (2008), table 2, in the order of the columns in NASA's files.
_SYMBOLS = (
    ("T2", "fan inlet temperature"),
    ("T24", "LPC outlet temperature"),
    ("T30", "HPC outlet temperature"),
    ("T50", "LPT outlet temperature"),
    ("P2", "fan inlet pressure"),
    ("P15", "bypass duct pressure"),
    ("P30", "HPC outlet pressure"),
    ("Nf", "fan speed"),
    ("Nc", "core speed"),
    ("epr", "engine pressure ratio"),
    ("Ps30", "HPC outlet static pressure"),
    ("phi", "ratio of fuel flow to Ps30"),
    ("NRf", "corrected fan speed"),
    ("NRc", "corrected core speed"),
    ("BPR", "bypass ratio"),
    ("farB", "burner fuel-air ratio"),
    ("htBleed", "bleed enthalpy"),
    ("Nf_dmd", "demanded fan speed"),
    ("PCNfR_dmd", "demanded corrected fan speed"),
    ("W31", "HPT coolant bleed"),
    ("W32", "LPT coolant bleed"),
)
NASA_SETTINGS = ("setting_1", "setting_2", "setting_3")
NASA_SENSORS = tuple(f"sensor_{number}" for number in range(1, len(_SYMBOLS) + 1))
NASA_CHANNELS = NASA_SETTINGS + NASA_SENSORS

_SENSOR = re.compile(
    r"(?:s|sm|sen|sens|sensor(?:measurements?|measure|meas|reading|value|val|data)?)0*([1-9]\d{0,3})"
)
_SETTING = re.compile(
    r"(?:os|op|settings?|(?:op|oper|operation|operational|operating)(?:set|settings?|cond|condition))"
    r"0*([1-9]\d{0,3})"
)
_UNIT = re.compile(r"\s*(?:\([^()]*\)|\[[^\[\]]*\])\s*$")
_WORDS = re.compile(r"[^\W_]+")
# "probe 1.2" is not "probe 12", so a break between digits survives.
_IDLE_BREAK = re.compile(r"(?<!\d)_|_(?!\d)")


def fold(name: str) -> str:
    """The name without its case, spaces and punctuation."""
    words = _WORDS.findall(unicodedata.normalize("NFKC", name).casefold())
    return _IDLE_BREAK.sub("", "_".join(words)) or name.strip()


def text_code(text: str) -> float:
    """The number that stands for a text attribute, such as a material, whatever its case or spacing."""
    return float(zlib.crc32(" ".join(unicodedata.normalize("NFKC", text).casefold().split()).encode()))


def without_unit(name: str) -> str:
    """`T24` for `T24 (°R)`."""
    return _UNIT.sub("", name) or name


_ALIASES = {fold(symbol): sensor for (symbol, _), sensor in zip(_SYMBOLS, NASA_SENSORS, strict=True)}
_ALIASES |= dict(zip(("altitude", "machnumber", "throttleresolverangle"), NASA_SETTINGS, strict=True))
_ALIASES |= dict(zip(("alt", "mach", "tra"), NASA_SETTINGS, strict=True))
_LABELS = {sensor: ", ".join(words) for words, sensor in zip(_SYMBOLS, NASA_SENSORS, strict=True)}
_LONGEST_CACHED = 100  # keys come off the network, so the cache must not hold huge ones


def canonical(name: str) -> str:
    """One spelling for each channel: `sensor_2` for `S2`, `T24` and `sensor measurement 2`."""
    return _canonical(name) if len(name) <= _LONGEST_CACHED else fold(name)


@lru_cache(maxsize=4096)
def _canonical(name: str) -> str:
    bare = fold(without_unit(name))
    if numbered := _SENSOR.fullmatch(bare):
        return f"sensor_{numbered[1]}"
    if numbered := _SETTING.fullmatch(bare):
        return f"setting_{numbered[1]}"
    return _ALIASES.get(bare) or fold(name)


def is_turbofan(channels: Iterable[str]) -> bool:
    """Whether these are C-MAPSS's channels, and not another machine's that share a name or two."""
    names = {canonical(channel) for channel in channels}
    return names <= set(NASA_CHANNELS) and not names.isdisjoint(NASA_SETTINGS) and len(names) > 8


def label(name: str, among: Sequence[str] = NASA_CHANNELS) -> str:
    """The field's words for a channel. Pass the bundle's channels, since a pump's `P2` is no fan inlet."""
    return _labels(tuple(among)).get(canonical(name), name)


@lru_cache(maxsize=16)
def _labels(channels: tuple[str, ...]) -> dict[str, str]:
    return _LABELS if is_turbofan(channels) else {}


class ChannelIndex:
    """Finds a bundle's channel by any spelling. The closest wins, so a pump may have both `T2` and `S1`."""

    def __init__(self, channels: Sequence[str]) -> None:
        self._exact = {name: position for position, name in enumerate(channels)}
        self._folded = {fold(name): position for name, position in self._exact.items()}
        self._canonical = {canonical(name): position for name, position in self._exact.items()}

    def find(self, name: str) -> int | None:
        position = self._exact.get(name)
        if position is None:
            position = self._folded.get(fold(name))
        return self._canonical.get(canonical(name)) if position is None else position

    def found(self, names: Iterable[str]) -> set[int]:
        """The positions of those of the names that it knows."""
        return {position for position in map(self.find, names) if position is not None}
