"""The manual's examples, so that tests run what users read."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page, language):
    """The text of each block of that language on a page, such as `docs/events.md`."""
    found = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert found, f"{page} has no {language} example"
    return found
