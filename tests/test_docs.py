"""The manual's code runs, and so do the examples."""

import re
from pathlib import Path

import pytest

from jobkit.parameters.table import SECTIONS

TOP = Path(__file__).parent.parent
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
REFERENCE = TOP / "docs/parameters.md"


def code_of(page: Path) -> str:
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


def parameter_tables() -> str:
    lines = []
    for title, parameters in SECTIONS.items():
        lines += [f"## {title}", "", "|Parameter|Meaning|Default|", "|-|-|-|"]
        for one in parameters:
            default = 1 if one.name == "max_pickle_size_gb" else one.default
            lines.append(
                f"|`{one.name}`|{one.meaning}|{'' if default is None else f'`{default}`'}|"
            )
        lines.append("")
    return "\n".join(lines)


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_a_pages_code_runs(own_slurm, run_script, page):
    own_slurm()
    assert run_script(code_of(page) + "\nprint('the end')").endswith("the end")


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("first_job", r"job \d+ on slurm: 1024\nsweep \d+: \[1, 4, 9, 16, 25\]"),
        ("checkpointing", r"the same result after \['requeued', 'completed'\]"),
    ],
)
def test_an_example_runs(slurm, run_script, example, printed):
    assert re.search(printed, run_script((TOP / f"examples/{example}.py").read_text()))


def test_the_reference_matches_the_table():
    assert REFERENCE.read_text().endswith(parameter_tables()), "run python -m tests.test_docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


if __name__ == "__main__":
    REFERENCE.write_text(REFERENCE.read_text().partition("## ")[0] + parameter_tables())
