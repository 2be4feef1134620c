import pytest

from tests.docs.pages import run_page

PAGES = [
    "audit.md",
    "storage.md",
    "cli.md",
    "bulk.md",
    "guide.md",
    "jobs.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_print_what_the_page_says(page):
    run_page(page)
