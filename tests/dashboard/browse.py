"""Open a page in headless Chromium, take some steps, and print what a reader would see, as JSON.

Usage: `browse.py CHROMIUM PAGE STEPS`, in an environment that has Playwright. STEPS is a JSON list,
in which each step is the name of a method of `Reader` and its arguments. A view is printed for the
page as it opens, and after each step.
"""

import json
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
)
SEEN = """() => {
    const all = (selector, root = document) => [...root.querySelectorAll(selector)];
    const sticksOut = (part) => {
        const [inner, outer] = [part, part.closest("section")].map(e => e.getBoundingClientRect());
        return inner.width && (inner.left < outer.left || inner.right > outer.right);
    };
    return {
        lists: all("select").map(list => list.selectedOptions[0].textContent),
        scope: document.querySelector("#scope").textContent,
        notice: document.querySelector("#notice").textContent,
        figures: Object.fromEntries(all("dt").map(dt => [dt.innerText, dt.nextSibling.innerText])),
        sections: Object.fromEntries(all("section").map(section => [section.id, {
            sentence: section.querySelector("p").textContent,
            marks: all(".bars .point, .js-fill, .bar", section).length,
            rows: all("tbody tr", section).filter(row => row.checkVisibility())
                .map(row => [...row.cells].map(cell => cell.innerText.trim())),
        }])),
        tooltip: all(".hoverlayer text").map(text => text.textContent),
        foreign_elements: all("main a, body img").length,
        clipped: all("section :is(td, th, svg.main-svg, svg text)").filter(sticksOut).length,
        overflows: document.documentElement.scrollWidth > innerWidth,
    };
}"""
# Playwright's own way to wait uses `eval`, which the page forbids.
REDRAWN = """async () => {
    const fits = (plot) => Math.abs(plot.querySelector("svg").clientWidth - plot.clientWidth) < 2;
    while (![...document.querySelectorAll(".plot")].every(fits)) {
        await new Promise(requestAnimationFrame);
    }
}"""


class Reader:
    def __init__(self, browser, address):
        self.browser = browser
        self.requests, self.messages = [], []
        self._open(address)

    def _open(self, address):
        self.page = self.browser.new_page(viewport={"width": 1280, "height": 900})
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: self.messages.append(message.text))
        self.page.on("pageerror", lambda error: self.messages.append(str(error)))
        self.page.goto(address)

    def view(self):
        # The page draws on `hashchange`, which comes a moment after the change.
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return self.page.evaluate(SEEN)

    def choose(self, list_id, label):
        self.page.select_option(f"#{list_id}", label=label)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def point_at(self, selector):
        self.page.locator(selector).first.hover(force=True)
        self.page.wait_for_selector(".hoverlayer text")

    def reload(self):
        self.page.reload()

    def back(self):
        self.page.go_back()

    def leave_and_return(self):
        self.page.goto("about:blank")
        self.page.go_back()

    def send_link(self, suffix=""):
        self._open(self.page.url + suffix)

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": 900})
        self.page.evaluate(REDRAWN)

    def screenshot(self, path):
        self.page.screenshot(path=path, full_page=True)

    def print_on_a4(self, path, landscape):
        margin = dict.fromkeys(("top", "right", "bottom", "left"), "1cm")
        self.page.pdf(path=path, format="A4", landscape=landscape, margin=margin)


chromium, path, steps = sys.argv[1:]
page_address = Path(path).resolve().as_uri()
with sync_playwright() as playwright:
    reader = Reader(
        playwright.chromium.launch(executable_path=chromium, args=OFFLINE), page_address
    )
    views = [reader.view()]
    for name, *arguments in json.loads(steps):
        getattr(reader, name)(*arguments)
        views.append(reader.view())
    reader.browser.close()
requests = [url for url in reader.requests if not url.startswith(page_address)]
json.dump({"requests": requests, "messages": reader.messages, "views": views}, sys.stdout)
