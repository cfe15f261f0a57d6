"""Hadoop's XML properties, with a record of which ones were honoured."""

import re
from fractions import Fraction
from typing import Final
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from pipeline.formats.loaded import Findings
from topics.errors import InputError

PREFIX: Final = "yarn.scheduler.capacity."

_BEFORE_TEXT: Final = b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n"  # byte-order marks and white space
_NUMBER: Final = re.compile(r"([+-]?(?:\d{1,20}(?:\.\d{0,40})?|\.\d{1,40})(?:[eE][+-]?\d)?)[fFdD]?", re.ASCII)


def is_xml(content: bytes) -> bool:
    return content.lstrip(_BEFORE_TEXT).startswith(b"<")


def parse_number(text: str) -> Fraction | None:
    match = _NUMBER.fullmatch(text.strip())
    return Fraction(match[1]) if match else None


class Properties:
    """Keys are given without the capacity scheduler's prefix."""

    def __init__(self, xml: bytes, findings: Findings) -> None:
        self.findings = findings
        self._values: dict[str, str] = {}
        self._honoured: set[str] = set()
        self.foreign: dict[str, str] = {}
        """Properties without the prefix, which usually stand in yarn-site.xml."""
        final = set()
        for element in _parse(xml, findings).iter():
            if element.tag.endswith("}include"):
                findings.warn(f"the include of {element.get('href')} is not followed; paste its properties in")
            if element.tag != "property":
                continue
            name, value = _field(element, "name").strip(), _field(element, "value")
            if not name:
                findings.warn("a property without a name is skipped")
            elif value and name not in final:
                self._set(name, value)
            if _field(element, "final").strip() == "true":
                final.add(name)

    def _set(self, name: str, value: str) -> None:
        values = self._values if name.startswith(PREFIX) else self.foreign
        key = name.removeprefix(PREFIX)
        if values.get(key, value) != value:
            self.findings.warn(f"{name} is repeated; as in YARN, the last value counts: {value!r:.60}")
        values[key] = value

    def names(self) -> list[str]:
        return list(self._values)

    def unhonoured(self) -> list[str]:
        return [key for key in self._values if key not in self._honoured]

    def text(self, key: str, *, honour: bool = True) -> str | None:
        """Untrimmed. Without `honour`, the key is only looked at, and still gets its warning."""
        if honour:
            self._honoured.add(key)
        value = self._values.get(key)
        if value is not None and "${" in value:
            self.refuse(key, "variables are not expanded; write the value out")
            return None
        return value

    def words(self, key: str) -> list[str] | None:
        text = self.text(key)
        return None if text is None else [word.strip() for word in text.split(",") if word.strip()]

    def flag(self, key: str, default: bool = False, *, honour: bool = True) -> bool:
        text = self.text(key, honour=honour)
        if text is not None and text.strip().lower() not in ("true", "false"):
            self.warn(key, f"is neither true nor false, so it counts as {str(default).lower()}")
            return default
        return default if text is None else text.strip().lower() == "true"

    def number(self, *keys: str, honour: bool = True) -> Fraction | None:
        """The first of these keys that is set."""
        for key, text in [(key, self.text(key, honour=honour)) for key in keys]:
            if text is not None:
                number = parse_number(text)
                if number is None:
                    self.refuse(key, "it is not a number; write it like 10 or 0.5")
                return number
        return None

    def refuse(self, key: str, cause: str) -> None:
        self.findings.refuse(f"{PREFIX}{key} is {self._values.get(key)!r:.80}: {cause}")

    def warn(self, key: str, remark: str) -> None:
        self._honoured.add(key)
        self.findings.warn(f"{PREFIX}{key} {remark}")


def _parse(xml: bytes, findings: Findings) -> Element:
    try:
        root: Element = fromstring(xml, forbid_entities=True, forbid_external=True)
    except DefusedXmlException:
        raise InputError(f"{findings.source}: XML entities are not allowed; write their values out") from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{findings.source}: not valid XML: {error}") from None
    if root.tag != "configuration":
        raise InputError(
            f"{findings.source}: the root element is <{root.tag:.60}>, not <configuration>; "
            "of YARN's files, only capacity-scheduler.xml is read"
        )
    return root


def _field(element: Element, name: str) -> str:
    return element.findtext(name) or element.get(name) or ""
