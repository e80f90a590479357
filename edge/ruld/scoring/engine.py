"""What is held in memory for one engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ruld.alerts.silence import Pauses
from ruld.alerts.state import AlertState, Standing
from ruld.domain.readings import Reading, SignOfLife
from ruld.history.tail import Tail
from ruld.scoring.kinds import Kind
from ruld.scoring.records import MACHINE, Latest, Record, SavedCursor
from ruld.scoring.tape import Cursor

if TYPE_CHECKING:
    from ruld.scoring.replay import Replay

CHECKPOINTS_FROM = 512  # readings; fewer are quick enough to read again
CHECKPOINTS_APART = 128
SAVED_APART = 8 * CHECKPOINTS_APART  # which a kill may leave to be read again


@dataclass(slots=True, eq=False)
class Engine:
    id: str
    record: Record
    latest: Latest
    estimate_is_out: bool = False  # sent since the last connect
    alert_is_out: bool = False
    is_edited: bool = False  # its record has changed in this round
    # The rest is gone at a restart, and made again when it is needed.
    kind: Kind | None = None
    states: list[AlertState] = field(default_factory=list)  # one for each of the kind's scorers
    standings: Sequence[Standing] = ()  # those of `states`
    head: Cursor | None = None
    tail: Tail | None = None
    names: tuple[str, ...] = ()  # of the reading by which its kind was chosen
    pauses: Pauses | None = None
    sign: SignOfLife | None = None
    checkpoints: list[Cursor] = field(default_factory=list)
    saved: tuple[int, int] | None = None  # `fed` and `edits` of the cursor in the journal
    replay: "Replay | None" = None
    behind_since: float | None = None
    put_off: int = 0  # rounds in a row, for a backlog that is still arriving
    waiting: dict[int, Reading] = field(default_factory=dict)  # by serial, for the life rules

    def become(self, kind: Kind) -> None:
        """A part that the kind lacks keeps its state until the caller has cleared its topics."""
        self.release()
        record, self.kind = self.record, kind
        self.states = [record.alert]
        if kind.has_parts:
            self.states = [record.parts.setdefault(each or MACHINE, AlertState()) for each in kind.components]
        self.standings = [state.standing for state in self.states]
        if kind.has_parts and len(self.latest.parts) != len(self.states):
            self.latest.parts = [None] * len(self.states)

    def restore(self, saved: SavedCursor | None) -> None:
        """From the cursor in the journal, if it is of this kind. If nothing has changed, it is the head."""
        kind, record, latest = self.kind, self.record, self.latest
        if not (kind and saved and saved.basis == kind.basis):
            return
        try:
            slots = [each.estimator.load(data) for each, data in zip(kind.scorers, saved.slots, strict=True)]
        except ValueError:  # another build of ruld saved it, so the log is read instead
            return
        cursor = Cursor(kind, saved.fed, saved.digest, saved.since, slots, saved.evidence)
        self.saved = saved.fed, saved.edits
        if (saved.fed, saved.digest, saved.edits) == (latest.fed, latest.digest, record.edits):
            cursor.evidence = [state.evidence for state in self.states]
            self.head, self.pauses, self.tail = cursor, saved.pauses, None if record.unsettled else saved.tail
        else:
            self.checkpoints.append(cursor)

    def to_save(self) -> SavedCursor | None:
        """None if the journal has it already. No row may be queued for it."""
        head, edits = self.head, self.record.edits
        if not (head and head.evidence) or self.saved == (head.fed, edits):
            return None
        self.saved = head.fed, edits
        slots = [each.estimator.dump(slot) for each, slot in zip(head.kind.scorers, head.slots, strict=True)]
        place = head.kind.basis, head.fed, head.digest, head.since
        return SavedCursor(*place, slots, head.evidence, edits, self.tail, self.pauses)

    def add_checkpoint(self, cursor: Cursor, length: int) -> None:
        """For a late reading to start from. They are kept ever further apart behind the newest reading."""
        kept: dict[int, Cursor] = {}
        for each in sorted([*self.checkpoints, cursor], key=lambda each: each.fed):
            kept.setdefault((max(length - each.fed, 0) // CHECKPOINTS_APART).bit_length(), each)
        self.checkpoints.append(cursor)
        self.keep(list(kept.values()))

    def keep(self, checkpoints: list[Cursor]) -> None:
        for cursor in self.checkpoints:
            if cursor not in checkpoints:
                cursor.close()
        self.checkpoints = checkpoints

    def interrupt(self) -> None:
        """Its log has changed. Whatever has been read so far is only a place to start from."""
        cursors = self.head, self.replay.cursor if self.replay else None
        self.checkpoints += filter(None, cursors)
        self.head = self.tail = self.replay = None

    def release(self) -> None:
        self.interrupt()
        self.keep([])
        self.saved = None
