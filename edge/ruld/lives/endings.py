"""The rules for events: which life each belongs to, and how a life ends.

An event names a cycle, but counters reset, so several lives may have that cycle. Wrongly ending the open
life would make a worn engine look new, so in doubt an event goes to a life that has already ended.
"""

from dataclasses import dataclass

from ruld.domain.lives import LATEST_START, Origin
from ruld.domain.readings import Event, Unusable
from ruld.lives.records import ADJACENT, Engine, Ledger, Life, Observer

MOST_EVENTS = 256  # in one life
MOST_LIVES = 2000  # of one engine; pruning keeps far fewer, but only once there are newer readings


@dataclass(frozen=True)
class Endings:
    ledger: Ledger
    observer: Observer
    max_gap: int

    def apply(self, engine: Engine, event: Event, retained: bool, again: bool) -> bool:
        """False if it is a repeat. `again` means that the broker says it may have sent it before."""
        life = engine.lives[-1]
        before = engine.before(life)
        if event in engine.pruned_events or any(event in each.events for each in engine.lives):
            # Overhauls at a fixed interval look like repeats. A restart at that very cycle tells them apart.
            if again or not event.ends_life or event in life.events:
                return False
            if before is None or before.endings or before.last != event.cycle:
                if life.last == event.cycle:
                    engine.echo = event
                return False
        owner = self._owner(engine, event)
        if len(owner.events) >= MOST_EVENTS or len(engine.lives) >= MOST_LIVES:
            raise Unusable("too_many_events", f"a life may have {MOST_EVENTS} events")
        if retained and owner is life and event.kind != "retire" and event.cycle > life.last + self.max_gap:
            # The broker kept it from a life that we never saw.
            if life.count or before:
                engine.pruned_events.append(event)
                del engine.pruned_events[:-MOST_EVENTS]
                return True
            engine.echo = event
        self.attach(engine, owner, event)
        return True

    def attach(self, engine: Engine, life: Life, event: Event) -> None:
        life.events.append(event)
        if life.end is None:
            if event.kind == "retire":
                engine.retired_at = life.last
            self.reach(engine, life.last)
        elif event.ends_life:
            self._end_earlier(engine, life, event)
        self.observer.revised(engine)

    def _owner(self, engine: Engine, event: Event) -> Life:
        life, cycle = engine.lives[-1], event.cycle
        before = engine.before(life)
        if before is None or before.end is None:
            return life
        from_end, from_open = abs(cycle - before.end), abs(cycle - life.last)
        if not life.count:
            behind = before.first <= cycle <= before.end and cycle > LATEST_START
            # After a reset, a cycle behind may as well be ahead. Only a near one is taken for behind.
            if from_end <= ADJACENT or event.kind == "retire" or (behind and from_end <= self.max_gap):
                return before
            return life
        if cycle <= before.end < life.first:
            return _on_the_same_counter(engine, cycle)
        if cycle == before.end and from_open > 0:
            return before
        if life.first > before.end or from_end > from_open:
            far_ahead = cycle > life.last + self.max_gap and cycle <= before.end
            return before if far_ahead and not before.endings else life
        if before.endings:
            return before if from_end <= ADJACENT < from_open else life
        return before if cycle > life.last or from_end <= ADJACENT else life

    def _end_earlier(self, engine: Engine, life: Life, event: Event) -> None:
        assert life.end is not None
        following = engine.lives[engine.lives.index(life) + 1]
        unexplained = life.endings == [event]
        if life.last - event.cycle > (self.max_gap if unexplained else ADJACENT):
            self._split(engine, life, event.cycle)
        elif unexplained or following.origin is Origin.FIRST_SEEN:
            life.close()
            following.origin = life.origin_of_next

    def reach(self, engine: Engine, cycle: int) -> bool:
        """End the open life at each pending event up to `cycle`. True if there was one."""
        reached = False
        while (endings := engine.lives[-1].endings) and endings[0].cycle <= cycle:
            self._split(engine, engine.lives[-1], endings[0].cycle)
            reached = True
        return reached

    def restart(self, engine: Engine) -> None:
        """The counter began again, so whatever was pending has happened."""
        life = engine.lives[-1]
        if engine.echo and engine.echo.cycle == life.last:
            life.events.append(engine.echo)
        life.close()
        engine.lives.append(engine.new_life(life.number + 1, life.origin_of_next))
        engine.echo = engine.retired_at = None
        self.observer.revised(engine)

    def begin(self, engine: Engine, cycle: int) -> None:
        """The open life gets its first reading, which shows where the events that came first belong."""
        life, echo = engine.lives[-1], engine.echo
        engine.echo = None
        if echo and echo in life.events and echo.cycle > cycle + self.max_gap:
            life.events.remove(echo)
            engine.pruned_events.append(echo)
            self.observer.revised(engine)
        before = engine.before(life)
        if before is None or before.end is None or cycle <= before.end:
            return
        for event in [event for event in life.events if event.cycle <= before.end]:
            life.events.remove(event)
            self.attach(engine, _on_the_same_counter(engine, event.cycle), event)

    def _split(self, engine: Engine, life: Life, cycle: int) -> None:
        """End `life` at `cycle`. What it holds beyond that becomes the next life."""
        place = engine.lives.index(life) + 1
        for later in engine.lives[place:]:
            later.number += 1
        rest = engine.new_life(life.number + 1, Origin.EVENT)
        engine.lives.insert(place, rest)
        rest.end, life.end = life.end, cycle

        def stays(event: Event) -> bool:
            """A failure, and the overhaul that follows it, are one ending."""
            return event.cycle <= cycle + (ADJACENT if event.ends_life else 0)

        rest.events = [event for event in life.events if not stays(event)]
        life.events = [event for event in life.events if stays(event)]
        rest.origin = life.origin_of_next
        if life.last > cycle:
            readings = self.ledger.history(life)
            self.ledger.move(life, rest, above=cycle)
            life.first, life.last, life.count = 0, -1, 0
            for reading in readings:
                (life if reading.cycle <= cycle else rest).include(reading)
        if rest.end is None:
            engine.echo = None


def _on_the_same_counter(engine: Engine, cycle: int) -> Life:
    ended = reversed(engine.lives[:-1])
    return next((life for life in ended if life.count and life.first <= cycle), engine.lives[0])
