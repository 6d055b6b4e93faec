"""A verdict, and the findings that make it."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

from torchdemeter.io.names import some_of

Level = Literal["poor", "caution", "unchecked", "good", "fact"]
HEADLINES: dict[Level, str] = {
    "poor": "The data look poor. Do not rely on these results.",
    "caution": "Use these results with care.",
    "unchecked": "No fault was found, but the main check of quality could not be made.",
    "good": "The data look good.",
}
_WORST_FIRST = [*HEADLINES, "fact"]


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    level: Level
    check: str  # a fixed name, for programs
    text: str  # for a reader who has no command line
    labels: tuple[str, ...] = ()  # every line, sample or plate at fault, the worst first
    advice: str = ""  # for whoever runs the analysis
    contrast: str = ""  # which one, if there are several

    def __str__(self) -> str:
        return " ".join(filter(None, [self.sentence(), self.advice]))

    def sentence(self, most: int = 5) -> str:
        """The text, with its contrast and the first of its labels."""
        text = f"{self.contrast}: {self.text}" if self.contrast else self.text
        return f"{text.removesuffix('.')}: {some_of(self.labels, most)}." if self.labels else text


class Verdict:
    """The `findings`, worst first. `level` is that of the worst, and `headline` says it in words."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(sorted(findings, key=lambda finding: _WORST_FIRST.index(finding.level)))
        self.level: Level = next((finding.level for finding in self if finding.level != "fact"), "unchecked")
        self.headline = HEADLINES[self.level]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Verdict) and self.findings == other.findings

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(f"  {finding.level}: {finding}" for finding in self)])

    def summary(self) -> list[str]:
        """The headline and the findings that call for attention, as lines of text."""
        troubles = (finding for finding in self if finding.level not in ("good", "fact"))
        return [f"Verdict: {self.headline}", *(f"  {finding.level}: {finding}" for finding in troubles)]

    def about(self, check: str) -> str:
        """The sentences of one check, a line each."""
        return "\n".join(finding.sentence() for finding in self if finding.check == check)

    def to_dict(self) -> dict[str, Any]:
        """What `json.dumps` takes."""
        return {"level": self.level, "headline": self.headline, "findings": [asdict(finding) for finding in self]}


def faults(level: Level, check: str, text: str, labels: Iterable[object], advice: str = "") -> list[Finding]:
    """A finding about `labels`, if there are any."""
    names = tuple(str(label) for label in labels)
    return [Finding(level, check, text, names, advice)] if names else []
