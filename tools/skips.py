"""Counts the skipped tests in a JUnit report of CTest's or pytest's, by reason.

usage: skips.py REPORT [EXCUSE...]

It fails if no test ran, or if a test was skipped for a reason that has none of the excuses in it.
"""

import re
import sys
from collections import Counter
from xml.etree import ElementTree


def reason_to_skip(test: ElementTree.Element) -> str | None:
    skipped = test.find("skipped")
    if skipped is None:
        return None
    # CTest leaves the reason in the output, where GoogleTest wrote it.
    stated = re.search(r": Skipped\n(.*)", test.findtext("system-out") or "")
    return stated[1] if stated else skipped.get("message", "")


if __name__ == "__main__":
    report, *excuses = sys.argv[1:]
    reasons = Counter(map(reason_to_skip, ElementTree.parse(report).iter("testcase")))
    passes = reasons[None] > 0
    if not passes:
        print("no test ran")
    for reason, count in reasons.items():
        if reason is not None:
            is_excused = any(re.search(rf"{excuse}\b", reason) for excuse in excuses)
            passes &= is_excused
            print(f"{count} skipped{'' if is_excused else ' WITHOUT EXCUSE'}: {reason:.200}")
    sys.exit(0 if passes else 1)
