"""`--junit`: the verdict as a test report, which CI services show."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple
from xml.etree import ElementTree

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import CODES, Finding, Findings
from tfrec_cli.core.text import plural, printable

_OWN_START = re.compile(rb'<\?xml [^>]*>\s*<testsuites [^>]*>\s*<testsuite name="tfrec verify ')


class Outcome(NamedTuple):
    """What has become of each code."""

    checked: Collection[str]
    counts: Mapping[str, int]
    failed: Collection[str]
    ignored: Collection[str]


def remove_earlier_report(path: str) -> None:
    """If this run stops on an error, CI must not take the old report for this run's."""
    store = storage.store_for(path)
    if (file := store.stat(path)) and file.size and _OWN_START.match(store.read(path, 300)):
        store.remove(path)


def write_junit(path: str, name: str, outcome: Outcome, findings: Iterable[Finding]) -> None:
    """A test for each code that was looked for, with the first of its findings."""
    shown: dict[str, list[str]] = defaultdict(list)
    for found in findings:
        if found.path and len(shown[found.code]) < Findings.SHOWN:
            shown[found.code].append(printable(f"{found.severity}: {found}"))
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=printable(f"tfrec verify {name}"))
    for code in (code for code in CODES if code in outcome.checked or code in outcome.counts):
        case = ElementTree.SubElement(suite, "testcase", classname="tfrec.verify", name=code)
        summary = f"{plural(outcome.counts.get(code, 0), 'finding')}: {CODES[code][1]}"
        text = "\n".join(shown[code])
        if code in outcome.ignored:
            ElementTree.SubElement(case, "skipped", message="--ignore")
        elif code in outcome.failed:
            ElementTree.SubElement(case, "failure", message=summary, type=code).text = text
        elif code in outcome.counts:
            ElementTree.SubElement(case, "system-out").text = f"{summary}\n{text}"
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    totals = {total: str(len(list(suite.iter(tag)))) for total, tag in tags.items()}
    root.attrib |= totals
    suite.attrib |= totals
    ElementTree.indent(root)
    with storage.store_for(path).create(path) as file:
        file.write(ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")
