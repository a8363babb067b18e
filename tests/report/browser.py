"""Pages as a real browser sees them."""

import shutil
import subprocess
from html.parser import HTMLParser

import pytest

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


class Page(HTMLParser):
    """The elements of a page, its text, and its headings."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.headings, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data
        if data.strip() and self.lasttag in ("h1", "h2"):
            self.headings.append(data)

    def attributes(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def in_browser(path, *options):
    """Load a page in headless Chromium, and return the document that it built."""
    browser = next(filter(None, map(shutil.which, BROWSERS)), None)
    if browser is None:
        pytest.skip("needs Chromium or Chrome, and neither is installed")
    command = [
        browser,
        "--headless",
        "--no-sandbox",  # its sandbox refuses to run as root, as CI does
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={path.parent / 'profile'}",
        *options,
        "--dump-dom",
        path.resolve().as_uri(),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    return Page(done.stdout)
