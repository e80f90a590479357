"""What must hold. Each check yields a sentence, which begins with its name, for each thing that does not."""

from msgspec.json import decode

from ruld.alerts.rules import IN_DOUBT
from ruld.domain.lives import Origin
from tests.support.stream import estimate_alone, shipped

CONFIRMING = 3  # readings that must agree before a strange counter is believed
WORN = 25  # cycles left
ENOUGH_TO_SEE = 10  # worn cycles; ruld may doubt a few readings, but must then say that it is blind


def has_shown_wear(gateway, engine):
    """Whether enough has arrived from the last life's worn end that `ok` is wrong, whatever its content."""
    last = engine.cycles[-1].life
    worn = {id(each) for each in engine.cycles if each.life == last and each.left <= WORN and each.mark > 0}
    return len(worn & {id(each.cycle) for each in gateway.arrived}) >= ENOUGH_TO_SEE


def safe(gateway, engine):
    """After each batch: a failing engine is never `ok`, unless a planner's mistake stands."""
    now = gateway.arrived[-1].due
    if not engine.is_failing or any(start <= now < end for start, end in engine.misled):
        return
    alert = gateway.retained("alert", engine.name)
    if (alert is None or alert["level"] == "ok") and has_shown_wear(gateway, engine):
        gateway.settle()
        alert = gateway.retained("alert", engine.name)
        if alert is None or alert["level"] == "ok":
            yield f"unsafe: failing engine {engine.name} is ok at message {len(gateway.arrived)}"


def well_formed(gateway):
    sent, contents = gateway.stream.all, {}
    for rejection in sent.rejections:
        if rejection["reason"] == "internal_error":
            yield f"internal error: {rejection['detail']}"
    for alert in sent.alerts:
        if contents.setdefault(alert["id"], alert) != alert:
            yield f"alert id: {alert['id']} stands for two alerts"
        if alert["blind"] and (alert["level"] == "ok" or not alert["blind_reason"]):
            yield f"blind: {alert}"


def nothing_lost(gateway, engine, lives):
    """Each reading that arrived is in a life or was reported. The newest few may wait for the next."""
    if gateway.scenario.feed != "readings":
        return
    arrived = [each for each in gateway.arrived if each.is_whole and each.cycle]
    own = {id(cycle) for cycle in engine.cycles}
    marks = dict.fromkeys(each.cycle.mark for each in arrived if id(each.cycle) in own)
    kept = [mark for _, found in lives for mark in found]
    if len(kept) != len(set(kept)):
        yield f"doubled: engine {engine.name} has a reading twice"
    rejected = {_mark_in(each["payload"]) for each in gateway.stream.all.rejections}
    unanswered = marks.keys() - set(kept) - rejected
    placed = [at for at, mark in enumerate(marks) if mark in kept]
    waiting = unanswered.intersection(list(marks)[max(placed, default=-1) + 1 :])
    waiting |= {mark for mark in unanswered if mark > max(kept, default=0)}
    if unanswered and IN_DOUBT in gateway.retained("alert", engine.name)["reason"]:
        waiting |= unanswered.intersection(list(marks)[-2 * ENOUGH_TO_SEE :])  # until the doubt ends
    if lost := sorted(unanswered - waiting):
        yield f"lost: engine {engine.name} has no word of marks {spans(lost)}"
    if len(waiting) >= ENOUGH_TO_SEE and not gateway.retained("alert", engine.name)["blind"]:
        yield f"not blind: engine {engine.name} has not used marks {spans(sorted(waiting))}"


def true_lives(gateway, engine, lives):
    """Where the input can tell them, the journal has the true lives, and the estimate is that of the last."""
    arrived = {id(each.cycle) for each in gateway.arrived}
    truth = [
        (outcome, [cycle.mark for cycle in engine.life(number) if id(cycle) in arrived])
        for number, outcome in enumerate(engine.outcomes, 1)
    ]
    if not engine.is_tellable or any(len(marks) < 2 * CONFIRMING for _, marks in truth):
        return
    found = [("running" if life.is_open else life.outcome, marks) for life, marks in lives]
    if gateway.scenario.feed == "sparkplug":
        # At QoS 0, time does not count while ruld is away. So a run that it saw only begin may have none.
        unseen = {each.mark for each in engine.cycles if id(each) in gateway.interrupted}
        unseen -= {mark for _, marks in found for mark in marks}
        truth = [(outcome, [mark for mark in marks if mark not in unseen]) for outcome, marks in truth]
    if found != truth:
        yield f"wrong lives: engine {engine.name} has {told(found)}, and not {told(truth)}"
    elif gateway.scenario.feed == "readings":
        life, marks = lives[-1]
        documents = [each.values | {"cycle": each.counter} for each in engine.cycles if each.mark in marks]
        wanted = estimate_alone(documents, shipped()[1], Origin(life.origin))["rul"]
        estimate = gateway.retained("rul", engine.name)
        if (estimate["life"], estimate["cycle"]) != (life.number, documents[-1]["cycle"]):
            yield f"old estimate: engine {engine.name} shows {estimate}"
        elif abs((estimate["rul"] or 0) - (wanted if wanted == wanted else 0)) > 0.11:
            yield f"wrong estimate: engine {engine.name} shows {estimate['rul']}, and not {wanted}"


def survives_a_restart(gateway):
    def shown():
        for engine in gateway.scenario.engines:
            alert, estimate = (gateway.retained(topic, engine.name) or {} for topic in ("alert", "rul"))
            yield [alert.get(key) for key in ("life", "level", "episode", "blind", "acknowledged")]
            yield [estimate.get(key) for key in ("life", "cycle", "health")]

    before = list(shown())
    gateway.restart()
    if (after := list(shown())) != before:
        yield f"restart: {before} became {after}"


def silence_is_seen(gateway):
    gateway.stream.maintain(400 * 86_400)
    for engine in gateway.scenario.engines:
        if (alert := gateway.retained("alert", engine.name)) and not alert["stale"]:
            yield f"not stale: engine {engine.name}, after a year"


def stored_lives(gateway, engine):
    """Each with the marks of its readings."""
    return [
        (life, [_mark_of(each) for each in readings]) for life, readings in gateway.stream.lives(engine.name)
    ]


def _mark_of(reading):
    mark = dict(zip(reading.names, reading.unpack(), strict=True)).get("mark", 0)
    return round(mark) if mark == mark else 0


def _mark_in(payload):
    return decode(payload).get("mark") if payload.startswith("{") and payload.endswith("}") else None


def spans(numbers):
    """`1-3 7` for 1, 2, 3 and 7."""
    runs = []
    for number in numbers:
        if runs and number is not None and runs[-1][-1] == number - 1:
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    words = ["-".join(map(str, run)) for run in runs]
    return " ".join(words if len(words) <= 14 else [*words[:7], "...", *words[-7:]])


def told(lives):
    return " ".join(f"[{spans(marks)}: {outcome}]" for outcome, marks in lives)
