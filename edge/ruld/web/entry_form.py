"""The form on an engine's page, and the event that it stands for."""

import secrets
from collections.abc import Mapping
from datetime import datetime, timezone
from hashlib import blake2b

import msgspec
from flask_wtf import FlaskForm
from wtforms import DateField, HiddenField, StringField, TimeField
from wtforms.validators import AnyOf, InputRequired, Length, Optional

from ruld.domain.readings import Event, Unusable
from ruld.wire.events import LONGEST_NOTE, read_event

KINDS = {
    "acknowledge": "Acknowledge",
    "failure": "Failure",
    "overhaul": "Overhaul",
    "sensor_replaced": "Sensor replaced",
    "accept": "Accept as normal",
    "note": "Note",
}
WHOLE_MACHINE = "/"  # no component's name has a slash
DATED = ("failure", "overhaul", "sensor_replaced")


class EntryForm(FlaskForm):  # type: ignore[misc]
    nonce = HiddenField(validators=[InputRequired()], default=secrets.token_hex)
    event = StringField("Entry", [AnyOf(KINDS, "Choose what to enter.")])
    component = StringField("Component")  # the daemon checks both of these names
    sensor = StringField("Sensor")
    date = DateField("Date", [Optional()])
    time = TimeField("Time, UTC", [Optional()])
    note = StringField("Note", [Length(max=LONGEST_NOTE)])

    def as_event(self, engine: str, user: str) -> Event:
        """Raises Unusable. A second tap sends the same fields, and so makes an event with the same id."""
        if not self.validate():
            raise Unusable(
                "bad_event", next(f"{each.label.text}: {each.errors[0]}" for each in self if each.errors)
            )
        kind, note = self.event.data, (self.note.data or "").strip()
        if kind == "note" and not note:
            raise Unusable("bad_event", "Write the note.")
        if kind == "sensor_replaced" and not self.sensor.data:
            raise Unusable("bad_event", "Choose the sensor that was replaced.")
        if kind in ("failure", "overhaul") and self.component.raw_data == [""]:
            raise Unusable("bad_event", "Choose the component, or the whole machine.")
        is_of_a_part = kind not in ("sensor_replaced", "accept") and self.component.data != WHOLE_MACHINE
        fields = {
            "event": kind,
            "component": self.component.data if is_of_a_part else None,
            "sensor": self.sensor.data if kind == "sensor_replaced" else None,
            "time": self._when() if kind in DATED else None,
            "note": note,
            "by": user,
        }
        return as_sent(engine, fields, identity=[self.nonce.data, fields])

    def _when(self) -> str | None:
        day, time, now = self.date.data, self.time.data, datetime.now(timezone.utc)
        if day is None and time is None:
            return None
        moment = datetime.combine(day or now.date(), time or datetime.min.time(), timezone.utc)
        if self.event.data == "failure" and moment > now:
            raise Unusable("bad_time", "A failure cannot be in the future. Dates and times are in UTC.")
        return day.isoformat() if time is None else moment.isoformat()


def as_sent(engine: str, fields: Mapping[str, str | None], identity: object) -> Event:
    """Read as one from the broker is, so that the same rules hold."""
    document = {key: each for key, each in fields.items() if each}
    document["id"] = blake2b(msgspec.json.encode(identity), digest_size=16).hexdigest()
    return read_event(msgspec.json.encode(document), engine, False, str)
