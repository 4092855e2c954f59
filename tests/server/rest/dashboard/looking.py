"""Ways of looking at a page that several tests share."""

COLOURS = """canvas => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const counts = {};
    for (const pixel of new Uint32Array(data.buffer)) counts[pixel] = (counts[pixel] ?? 0) + 1;
    return counts;
}"""

BLUE, ORANGE = "#4c7dfa", "#f0821e"


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def pixels(canvas, colour):
    """Count a canvas's pixels of one colour, given as in CSS."""
    key = int.from_bytes(bytes.fromhex(colour[1:] + "ff"), "little")
    return canvas.evaluate(COLOURS).get(str(key), 0)


def press(within, *names):
    for name in names:
        within.get_by_role("button", name=name, exact=True).click()


def go_back(page):
    page.evaluate("history.back()")  # In Firefox, `page.go_back` waits for a load that never comes.


def is_whole(page, element):
    """Whether an element lies within the window's width, with none of its text cut off."""
    box = element.bounding_box()
    uncut = "e => [e, ...e.querySelectorAll('*')].every((e) => e.scrollWidth <= e.clientWidth + 1)"
    return 0 <= box["x"] <= page.viewport_size["width"] - box["width"] and element.evaluate(uncut)
