"""Runs the examples of README.md and docs/, and follows their links.

A page's blocks in one language are one program. C and C++ that has no `main` becomes the body of
one. A comment "Prints: TEXT" is a line that the program must print. Of the shell's blocks, the
quick uses of the command run.
"""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)
COMPILERS = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++20"]}
QUICK_COMMAND = re.compile(
    r"^(?:\w+=\w+ )*tilefold (?:check|explain|info)(?!.*--(?:batch|from-log)).*", re.MULTILINE
)
PREAMBLE = """
#include <iostream>
#include <tilefold/tilefold.hpp>
#include <vector>
using namespace tilefold;
"""


def read(page):
    return (ROOT / page).read_text()


def program(page, language):
    """All other lines are left blank, so that an error has the page's line number."""
    text, code = read(page), ""
    for block in BLOCK.finditer(text):
        if block[1] == language:
            code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + block[2]
    return code


def programs(*languages):
    return [(page, kind) for page in PAGES for kind in languages if program(page, kind)]


def assert_prints(code, output):
    lines = iter(line.strip() for line in output.splitlines())
    for promised in re.findall(r"Prints: (.*?)(?: \*/)?$", code, re.MULTILINE):
        assert promised in lines, f"it printed:\n{output}"


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize(("page", "language"), programs("python"))
def test_python(page, language, capsys):
    code = program(page, language)
    exec(compile(code, ROOT / page, "exec"), {"__name__": "__main__"})
    assert_prints(code, capsys.readouterr().out)


@pytest.mark.parametrize(("page", "language"), programs(*COMPILERS))
def test_compiled(page, language, request, tmp_path):
    library = request.config.getoption("--library") or pytest.skip("it needs --library")
    code = f'#line 1 "{page}"\n{program(page, language)}'
    source, executable = tmp_path / f"example.{language}", tmp_path / "example"
    source.write_text(code if "int main(" in code else f"{PREAMBLE}int main() {{\n{code}}}\n")
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT}/include"]
    libraries = [library, "-lstdc++", "-lm"]
    subprocess.check_call([*COMPILERS[language], *flags, source, *libraries, "-o", executable])
    assert_prints(code, subprocess.check_output([executable], text=True))


@pytest.mark.parametrize(
    "command", [line for page in PAGES for line in QUICK_COMMAND.findall(program(page, "sh"))]
)
def test_command(command):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    subprocess.check_call(command, shell=True, cwd=ROOT, env={**os.environ, "PATH": path})


@pytest.mark.parametrize("page", PAGES)
def test_no_example_hides_under_another_name(page):
    languages = {block[1] for block in BLOCK.finditer(read(page))}
    assert languages <= {"", "cmake", "python", "sh", *COMPILERS}


def links(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", read(page)))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield ((ROOT / page).parent / target if target else ROOT / page), anchor


def anchors(path):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path


def test_the_readme_lists_every_page():
    assert {path for path, _ in links("README.md")} >= {ROOT / page for page in PAGES[1:]}
