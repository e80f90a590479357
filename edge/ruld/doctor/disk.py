"""The state folder and the journal in it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ruld.config import Settings
from ruld.doctor.findings import Finding
from ruld.store.checking import examine
from ruld.store.database import FILE_NAME, FORMAT_VERSION, JournalError
from ruld.store.journal import JournalReader

MB = 2**20
LEAST_FREE_MB = 32  # twice the journal's write-ahead log


def check_disk(settings: Settings, minds_damage: bool = True) -> Iterator[Finding]:
    folder, journal = settings.state_dir, settings.state_dir / FILE_NAME
    try:
        free_mb = _probe(folder) / MB
        used_mb, contents, is_old = 0.0, "no journal yet", False
        if journal.exists():
            journal.open("r+b").close()
            used_mb = sum(each.stat().st_size for each in folder.glob(f"{FILE_NAME}*")) / MB
            version, damage = examine(folder)
            contents = f"a {'partly damaged' if damage else 'sound'} journal of {used_mb:,.1f} MB"
            if damage and minds_damage:
                mend = (
                    "the rest is still served. To get it back, stop the daemon and restore your last backup"
                )
                yield Finding("disk", "fail", damage, mend)
                return
            if is_old := version != FORMAT_VERSION:
                contents += " in an older format, which the daemon upgrades when it starts"
            else:
                with JournalReader(folder) as reader:
                    contents += f" with {len(reader.engine_ids()):,} engines"
    except OSError as error:
        mend = "give the folder and its files to the daemon's user, free some space, or change state_dir"
        yield Finding("disk", "fail", f"cannot write in {folder}: {error.strerror}", mend)
        return
    except JournalError as error:
        yield Finding("disk", "fail", str(error), "stop the daemon before you move or restore the journal")
        return

    detail = f"{folder} has {contents}, and {free_mb:,.0f} MB free"
    if free_mb < LEAST_FREE_MB:
        yield Finding("disk", "fail", detail, "free some space, or move state_dir to a larger disk")
    elif is_old and free_mb < used_mb:
        yield Finding(
            "disk", "warn", f"{detail}: the upgrade needs room for a second copy", "free some space"
        )
    elif used_mb + free_mb < settings.limits.max_journal_mb:
        detail += ": the disk would fill before the journal is pruned"
        yield Finding("disk", "warn", detail, "free some space, or lower limits.max_journal_mb")
    else:
        yield Finding("disk", "ok", detail)


def _probe(folder: Path) -> int:
    """Write where the daemon would, leaving nothing behind. Returns the bytes free."""
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
        file.write(b"ruld")
        os.fsync(file.fileno())
    return shutil.disk_usage(nearest).free
