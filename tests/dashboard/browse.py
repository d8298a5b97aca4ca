"""Open a page in headless Chromium, and print what a reader would see, as JSON.

Usage: `browse.py CHROMIUM PAGE SCREENSHOT`, in an environment that has Playwright. The screenshot
is of the page as it opens. Then each project is chosen in turn, and a bar of each is pointed at.
"""

import json
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
)
SEEN = """() => ({
    project: document.querySelector("select").selectedOptions[0].textContent,
    figures: Object.fromEntries(
        [...document.querySelectorAll("dt")].map(dt => [dt.textContent, dt.nextSibling.textContent])
    ),
    sections: Object.fromEntries([...document.querySelectorAll("section")].map(section => [
        section.id,
        {
            sentence: section.querySelector("p").textContent,
            marks: section.querySelectorAll(".bars .point, .js-fill").length,
            labels: [...section.querySelectorAll("svg text")].map(text => text.textContent),
        },
    ])),
    foreign_elements: document.querySelectorAll("main a, body img, svg tspan[style]").length,
    overflows: document.documentElement.scrollWidth > innerWidth,
})"""

chromium, path, screenshot = sys.argv[1:]
address = Path(path).resolve().as_uri()
requests, messages, views = [], [], []
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(str(error)))
    page.goto(address)
    page.screenshot(path=screenshot, full_page=True)
    for position in range(page.locator("option").count()):
        page.select_option("select", index=position)
        if (bars := page.locator("#ageing_work .bars .point")).count():
            bars.first.hover(force=True)
            page.wait_for_selector("#ageing_work .hovertext")
        views.append(page.evaluate(SEEN))
        page.mouse.move(0, 0)
    browser.close()
other_requests = [url for url in requests if url != address]
json.dump({"requests": other_requests, "messages": messages, "views": views}, sys.stdout)
