"""The demo, from start to clean-up."""

import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from ruld.config import Settings
from ruld.demo.fleet import Player, recorded_lanes, simulated_lanes
from ruld.demo.plant import mixed_plant
from ruld.demo.services import LOOPBACK, free_port, real_daemon, start_broker
from ruld.errors import UserError
from ruld.model.catalog import read_catalog
from ruld.mqtt.listening import listening
from ruld.tables import Layout
from ruld.terminal import printable, ticks
from ruld.watch.board import Board
from ruld.watch.display import Display

log = logging.getLogger(__name__)

CYCLE_SECONDS = 0.15
START_SECONDS = 120
ANSWER_SECONDS = 10
POLL_SECONDS = 0.05


def run_demo(data: Path | None, layout: Layout, model: str | None, seconds: float | None) -> None:
    figures = "cycles left, as estimated and in truth. Ctrl-C stops."
    if not (data or model):
        with TemporaryDirectory(prefix="ruld-demo-") as folder:
            player = Player(mixed_plant(Path(folder)))
            return _show(player, f"A simulated plant: {figures}", folder, seconds)
    bundle = read_catalog(Path(model).expanduser() if model else None).plain
    if bundle is None:
        raise UserError(f"the demo plays one bundle, and {model} has several: name the folder of one")
    if data:
        player = Player(recorded_lanes(data, layout, bundle.spec))
        return _show(player, f"Replaying {printable(data.name)}: {figures}", model, seconds)
    return _show(Player(simulated_lanes(bundle.spec)), f"A simulated fleet: {figures}", model, seconds)


def _show(player: Player, title: str, model: str | None, seconds: float | None) -> None:
    broker = start_broker()
    settings = Settings.model_construct(broker=broker, protocol="3.1.1")  # ignores RULD_* variables
    board, metrics_port = Board(settings), free_port()
    page = f"http://{LOOPBACK}:{metrics_port}/"
    title += f"\nOpen its page: {page}"
    log.info("broker %s, page %s and metrics %smetrics", broker, page, page)
    with (
        listening(settings, board.filters, board.take) as client,
        real_daemon(broker, metrics_port, model) as check_daemon,
    ):

        def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
            for _ in ticks(POLL_SECONDS, seconds):
                check_daemon()
                if condition():
                    return True
            return False

        def play_a_cycle() -> bool:
            messages = player.next_cycle()
            for topic, payload in messages:
                client.publish(topic, payload, qos=1)
            return bool(messages)

        def is_answered() -> bool:
            return player.is_answered(row.estimate for row in board.rows(now=0))

        if not wait_until(lambda: "online" in board.daemons().values(), START_SECONDS):
            raise UserError(f"the demo's daemon did not come online in {START_SECONDS} seconds")
        play_a_cycle()  # the head starts, so that the first table has the whole fleet
        wait_until(is_answered, ANSWER_SECONDS)
        with Display(board, client, title, player.truth) as display:
            for _ in ticks(CYCLE_SECONDS, seconds):
                check_daemon()
                display.refresh()
                if not play_a_cycle():
                    break
            wait_until(is_answered, ANSWER_SECONDS)
