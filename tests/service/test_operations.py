import re

from davf_server.settings import Settings
from tests.service.support import ROOT


def test_the_page_lists_exactly_the_settings():
    page = (ROOT / "docs/operations.md").read_text()
    table = page.partition("## Settings")[2].partition("\n## ")[0]
    listed = {flag.replace("-", "_") for flag in re.findall(r"`--(?:no-)?([\w-]+)`", table)}
    assert listed == Settings.model_fields.keys()
