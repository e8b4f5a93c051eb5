"""What a person sees of the page."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

expect.set_options(timeout=20_000)


def chart(page, name="loss, val/loss"):
    """A chart's card, once it is drawn."""
    card = page.get_by_role("region", name=name, exact=True)
    expect(card.locator(".plot")).to_have_attribute("aria-busy", "false")
    return card


def limits(card, axis):
    return [float(end) for end in card.locator(".plot").get_attribute(f"data-{axis}").split(",")]


def listed(page):
    return page.locator("tr.run a")


def pixels(card):
    url = card.locator("canvas").evaluate("canvas => canvas.toDataURL()")
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), dtype=int)


def coloured(card):
    """Where the canvas has a clear stroke of some run's colour: no grid, label or faint band."""
    image = pixels(card)
    return (np.ptp(image[..., :3], axis=2) > 80) & (image[..., 3] > 110)


def spot(card, x, share=0.5):
    """The place on the page of an x value."""
    box, (low, high) = card.locator(".u-over").bounding_box(), limits(card, "x")
    return box["x"] + box["width"] * (x - low) / (high - low), box["y"] + box["height"] * share


def drag(card, low, high):
    mouse, end = card.page.mouse, spot(card, high)
    mouse.move(*spot(card, low))
    mouse.down()
    mouse.move(*end, steps=3)
    mouse.up()


def download(card, kind):
    card.hover()
    with card.page.expect_download() as waiting:
        card.get_by_role("button", name=kind).click()
    return waiting.value
