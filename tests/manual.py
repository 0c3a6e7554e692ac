"""Reads the manual's pages, and follows them as a reader would."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def blocks(page, *languages):
    """The language and the text of each block of code."""
    found = FENCED.findall(page.read_text(encoding="utf-8"))
    return [(language, text) for language, text in found if language in languages]


def commands(shell):
    """The arguments of each call of xgb2sql. Other programs, such as psql, are left out."""
    lines = re.split(r"\n|&&", shell.replace("\\\n", ""))
    return [shlex.split(line)[1:] for line in lines if line.startswith("xgb2sql ")]


def run_python(code, names):
    """From a file, so that a refusal can quote its line as it does in a notebook."""
    path = Path(f"cell_{len(list(Path().glob('cell_*.py')))}.py").resolve()
    path.write_text(code)
    exec(compile(code, path, "exec"), names)


def assert_shows(shown, printed):
    """In what a page shows, ... stands for any text, and the spacing does not count."""
    pattern = ".*".join(re.escape("".join(piece.split())) for piece in shown.split("..."))
    assert re.search(pattern, "".join(printed.split())), printed
