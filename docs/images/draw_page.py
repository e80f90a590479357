"""Redraws page.png from a simulated fleet. From the repository's root: python -m docs.images.draw_page"""

import shutil
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.edge.web.plant import DAY, serving
from tests.support.stream import life_of

DESK, PHONE, HEIGHT, GAP = 1240, 390, 880, 16
CYCLES_LEFT = (9, 22, 110, 45, 150, 70, 135, 160)
BLIND, SILENT = 2, 4

with TemporaryDirectory() as folder, serving(Path(folder)) as plant, sync_playwright() as playwright:
    for seed, left in enumerate(CYCLES_LEFT):
        lost_from = len(life_of(seed)) - left - 8 if seed == BLIND else 10**6
        plant.run(
            f"GT-{101 + seed}",
            seed,
            left,
            ago=4 * DAY if seed == SILENT else 200 + 1500 * seed,
            change=lambda cycle, lost_from=lost_from: {"setting_1": 500} if cycle > lost_from else {},
        )
    plant.settle()
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
    picture = Image.new("RGB", (DESK + GAP + PHONE, HEIGHT), "white")
    for left, width, scheme, path in (
        (0, DESK, "light", "/"),
        (DESK + GAP, PHONE, "dark", "/engines/GT-102"),
    ):
        page = browser.new_page(viewport={"width": width, "height": HEIGHT}, color_scheme=scheme)
        page.goto(plant.url + path)
        if width == PHONE:
            page.evaluate("document.querySelector('#remaining').scrollIntoView(); scrollBy(0, -64)")
        picture.paste(Image.open(BytesIO(page.screenshot())), (left, 0))
picture.quantize(256, kmeans=1).save(Path(__file__).with_name("page.png"), optimize=True)
