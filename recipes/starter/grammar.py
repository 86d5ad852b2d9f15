"""Turns the short entries of domains.toml into English phrases and questions.

In every pattern, {x} is the thing asked about and {v} is the value.
"""

from dataclasses import dataclass, field

from episodes import capital

PLACES = {"town", "region", "country", "school", "building", "court"}
_PLURAL = {"is": "are", "was": "were", "does": "do", "did": "did"}


@dataclass
class Link:
    """One way to put a relation between two things."""

    asks: list[str]
    """Questions that suit `search` as they are. The first is the plainest."""
    phrases: list[str]
    """Noun phrases for the value."""
    loose: list[str]
    """Questions that a planner should put more plainly."""
    predicate: str
    """What is said of {x}: "was founded by {v}"."""
    check: str
    """Asks whether the value is {v}."""
    check_both: str
    """The same, where {x} is two things."""
    role: str = ""


@dataclass
class Event:
    """One way to put something's date."""

    said: str
    """As in a statement: "was founded"."""
    asked: str
    """As in a question: "was {x} founded"."""
    role: str = ""


@dataclass
class Amount:
    """One way to put a quantity."""

    ask: str
    phrase: str
    unit: str
    predicates: list[tuple[str, str, str]]
    """The word for `compare`; "is longer"; and "Is {x} longer than {y}?"."""
    words: dict[str, str] = field(default_factory=dict)
    """What the sums of domains.toml can fill in."""


def _verb(entry: str) -> tuple[str, str, str, str]:
    """The auxiliary, the verb as stated, its base form, and the rest of "grew up/grow up in"."""
    stated, rest = entry.split("/")
    words, size = rest.split(), len(stated.split())
    present = stated.split()[0].endswith("s")
    return "does" if present else "did", stated, " ".join(words[:size]), " ".join(words[size:])


def _tidy(patterns: list[str]) -> list[str]:
    return [" ".join(pattern.split()).replace(" ?", "?") for pattern in patterns]


def link(entry: str, kind: str, noun: str) -> Link:
    """`kind` and `noun` are those of the value."""
    form, words = entry.split(" ", 1)
    if form == "role":
        return _role(words, kind, noun)
    if form == "by":
        return _agent(words, kind, noun)
    if form == "be":
        auxiliary, *middle, preposition = words.split()
        base = " ".join(middle)
        return _object(auxiliary, f"{auxiliary} {base}", base, preposition, kind, noun)
    return _object(*_verb(words), kind, noun)


def _role(role: str, kind: str, noun: str) -> Link:
    who = "Who" if kind == "person" else "What"
    asks = [f"{who} is the {role} of {{x}}?", f"{who} was the {role} of {{x}}?"]
    loose = [
        f"{who} is {{x}}'s {role}?",
        f"The {role} of {{x}} is {who.lower()}?",
        f"What is the name of the {role} of {{x}}?",
        f"What is {{x}}'s {role} called?",
        f"{who} is {{x}}'s {role}?",
    ]
    if noun not in ("person", "job") and noun not in role:
        asks.append(f"Which {noun} is the {role} of {{x}}?")
    phrases = [f"the {role} of {{x}}", f"the {role} of {{x}}", f"{{x}}'s {role}"]
    check, both = f"Is {{v}} the {role} of {{x}}?", f"Do {{x}} have {{v}} as {role}?"
    return Link(asks, phrases, loose, f"has {{v}} as {role}", check, both, role)


def _agent(words: str, kind: str, noun: str) -> Link:
    verb, _, participle = words.partition("/")
    be, participle = "is" if verb.split()[0].endswith("s") else "was", participle or verb
    person = kind == "person"
    who, that = ("Who", "who") if person else (f"Which {noun}", "that")
    asks = [f"{who} {verb} {{x}}?", f"{'Which' if person else 'What'} {noun} {verb} {{x}}?"]
    phrases = [f"the {noun} {that} {verb} {{x}}"] * 4
    phrases.append(f"whoever {verb} {{x}}" if person else f"the {noun} which {verb} {{x}}")
    loose = [f"What is the name of the {noun} {that} {verb} {{x}}?"]
    loose.append(f"{who} is it that {verb} {{x}}?")
    if participle == "-":
        return Link(asks, phrases, loose, "", "", "")
    whom = "whom" if person else f"which {noun}"
    phrases.append(f"the {noun} {{x}} {be} {participle} by")
    phrases.append(f"the {noun} by {whom.split()[0]} {{x}} {be} {participle}")
    loose += [
        f"{{x}} {be} {participle} by {whom}?",
        f"By {whom} {be} {{x}} {participle}?",
        f"{who} {be} {{x}} {participle} by?",
    ]
    check, both = (f"{capital(b)} {{x}} {participle} by {{v}}?" for b in (be, _PLURAL[be]))
    return Link(asks, phrases, loose, f"{be} {participle} by {{v}}", check, both)


def _object(auxiliary: str, stated: str, base: str, prep: str, kind: str, noun: str) -> Link:
    person, asked = kind == "person", f"{auxiliary} {{x}} {base}"
    which = "Who" if person else f"Which {noun}"
    asks = [f"{which} {asked} {prep}?", f"What {noun} {asked} {prep}?"][: 1 if person else 2]
    phrases = [f"the {noun} that {{x}} {stated} {prep}", f"the {noun} {{x}} {stated} {prep}"]
    loose = [f"{{x}} {stated} {prep} {wh} {noun}?" for wh in ("which", "what")]
    if prep and base:
        phrases.append(f"the {noun} {prep} {'whom' if person else 'which'} {{x}} {stated}")
        asks.append(f"{capital(prep)} {'whom' if person else f'which {noun}'} {asked}?")
    if kind in PLACES and prep in ("in", "at"):
        phrases += [f"the {noun} where {{x}} {stated}"] * 2
        asks += [f"Where {asked}?"] * 2
    check, both = (
        f"{capital(a)} {{x}} {base} {prep} {{v}}?" for a in (auxiliary, _PLURAL[auxiliary])
    )
    return Link(
        _tidy(asks), _tidy(phrases), _tidy(loose), *_tidy([f"{stated} {prep} {{v}}", check, both])
    )


def event(entries: list[str], chosen: str) -> Event:
    """A role, such as "birth year", borrows its verb from the first of the entries."""
    form, words = chosen.split(" ", 1)
    if form == "role":
        verb = event(entries, entries[0])
        return Event(verb.said, verb.asked, words)
    if form == "be":
        auxiliary, rest = words.split(" ", 1)
        return Event(words, f"{auxiliary} {{x}} {rest}")
    auxiliary, stated, base, _ = _verb(words)
    return Event(stated, f"{auxiliary} {{x}} {base}")


def count(entry: str) -> Amount:
    does, verbs, verb, things = _verb(entry)
    plain = "of {x}|in {x}|" if verb == "have" else ""
    phrase = f"the number of {things} [{plain}{{x}} {verbs}|that {{x}} {verbs}]"
    predicates = [
        (
            word,
            f"{verbs} {word} {things}",
            f"{capital(does)} {{x}} {verb} {word} {things} than {{y}}?",
        )
        for word in ("more", "more", "fewer")
    ]
    words = {"things": things, "does": does, "do": _PLURAL[does], "verb": verb, "verbs": verbs}
    return Amount(f"How many {things} {does} {{x}} {verb}?", phrase, things, predicates, words)


def measure(entry: str, by_noun: bool) -> Amount:
    """Asked by its noun ("the length of"), or else by its adjective or verb if it has one."""
    noun, unit, other, more, less = (part.strip() for part in entry.split(","))
    ask, phrase = f"What is the {noun} of {{x}}?", f"the {noun} of {{x}}"
    adjective = bool(other) and "/" not in other
    if by_noun or not other:
        predicates = [
            (w, f"has [the|a] {w} {noun}", f"Does {{x}} have a {w} {noun} than {{y}}?")
            for w in (("greater", "lower") if adjective else (more, less))
        ]
        return Amount(ask, phrase, unit, predicates, {"noun": noun})
    if adjective:
        predicates = [(w, f"is {w}", f"Is {{x}} {w} than {{y}}?") for w in (more, less)]
        words = {"noun": noun, "unit": unit, "more": more, "less": less}
        return Amount(f"How {other} is {{x}}?", phrase, unit, predicates, words)
    _, verbs, verb, _ = _verb(other)
    predicates = [
        (w, f"{verbs} {w}", f"Does {{x}} {verb} {w} than {{y}}?") for w in ("more", "less")
    ]
    return Amount(f"How much does {{x}} {verb}?", f"what {{x}} {verbs}", unit, predicates)
