"""Lessons on invented things, put in many ways, so that a planner reuses a question's words."""

import random
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grammar
from episodes import MAX_TURNS, Lesson, calculated, capital, matched, ordered, searched

from agentflow_env.errors import ToolError
from agentflow_env.memory import Step

DOMAINS = tomllib.loads(Path(__file__).with_name("domains.toml").read_text(encoding="utf-8"))
KINDS: dict[str, dict[str, Any]] = DOMAINS["kinds"]
QUESTIONS: dict[str, list[str]] = DOMAINS["questions"]
BIOGRAPHY: dict[str, list[str]] = DOMAINS["biography"]
RETRY_SHARE = 0.075

# Where a comparative is not among the usual ones, `compare` is given a plain one.
_PLAIN = {"deeper": "more", "wider": "more", "greater": "more", "more expensive": "more"}
_PLAIN |= {"shallower": "less", "narrower": "less", "bigger": "larger", "sooner": "earlier"}


class Unfit(Exception):
    """The random choices do not make a good question: draw again."""


@dataclass
class Thing:
    """Something that a question speaks of, and the searches that find its name."""

    kind: str
    noun: str
    name: str
    mention: str
    steps: list[Step] = field(default_factory=list)

    @property
    def takes_possessive(self) -> bool:
        """After a clause or an of-phrase, 's could belong to either noun."""
        return not self.steps or not self.mention.startswith(("the ", "whoever "))


Drawn = tuple[str, list[Step]]


class Inventor:
    """Names and values, from one seed."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def expand(self, pattern: str) -> str:
        pattern = re.sub(r"\[(.*?)\]", lambda found: self.pick(found[1].split("|")), pattern)
        return re.sub(r"<(\w+)>", lambda found: self._word(found[1]), pattern)

    def _word(self, name: str) -> str:
        if name in ("w", "lower"):
            word = self.expand("<start><end>")
            return word if name == "w" else word.lower()
        if name in ("n", "year"):
            return str(self.random.randint(*((1, 29) if name == "n" else (1890, 2023))))
        return str(self.pick(DOMAINS["words"][name].split()))

    def name(self, kind: str) -> str:
        return self.expand(self.pick(KINDS[kind]["names"]))

    def years(self, count: int) -> list[int]:
        start = self.pick([1650, 1820, 1890, 1920, 1940, 1950])
        return self.random.sample(range(start, start + 70), count)

    def date(self, year: int, full: float = 0.5) -> str:
        if not self.chance(full):
            return str(year)
        return self.expand(
            f"[<n> <month>|<n> <month>|<month> <n>,|<month>] {year}".replace(
                "<n>", str(self.random.randint(1, 28))
            )
        )

    def numbers(self, count: int) -> list[int]:
        low, high = self.pick([(12, 99), (60, 990), (60, 990), (500, 9900), (4000, 90000)])
        return self.random.sample(range(low, high), count)


class Framer(Inventor):
    """Each public method that returns `Drawn` makes one kind of question."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._file_titles = False
        self._other_words: dict[str, str] = {}

    def lesson(self, kind: str, draw: Callable[["Framer"], Drawn]) -> Lesson:
        while True:
            self._file_titles, self._other_words = self.chance(1 / 3), {}
            try:
                question, steps = draw(self)
            except (Unfit, ToolError):
                continue
            if len(steps) <= MAX_TURNS and len(question) < 190:
                break
        if len(steps) < MAX_TURNS and self.chance(RETRY_SHARE):
            retried = self._with_retry(steps)
            kind, steps = kind + ("+retry" if len(retried) > len(steps) else ""), retried
        return Lesson("frames", kind, self._dress(question), steps)

    def _dress(self, question: str) -> str:
        starts_plainly = re.match(r"(Wh|How|I[sfn] |Are |Was |Were |D(o|oes|id) )", question)
        if re.match(r"(Work out|Calculate|Compute|Find|Give) ", question):
            question = re.sub(r"\?$", ".", question)
        lowered = question[0].lower() + question[1:]
        if starts_plainly and self.chance(0.07):
            lead = self.pick(QUESTIONS["leads"])
            return lead + (question if lead.endswith(". ") else lowered)
        if starts_plainly and self.chance(0.06):
            return lowered.rstrip("?") if self.chance(0.6) else lowered
        return re.sub(r"^(the|whoever|an?) ", lambda found: capital(found[0]), question)

    def _with_retry(self, steps: list[Step]) -> list[Step]:
        places = [i for i, step in enumerate(steps) if step.command in self._other_words]
        if not places:
            return steps
        place = self.pick(places)
        good = steps[place]
        failed = searched(good.command, "", "")
        # Among file-like titles nothing shows that a page is the wrong one.
        if not self._file_titles and self.chance(0.45):
            numeric = good.result[0].isdigit()
            wrong = self.expand("<year>") if numeric else self.name(self.pick(["person", "town"]))
            failed = searched(good.command, wrong, self.name(self.pick(["person", "film", "band"])))
        again = searched(self._other_words[good.command], good.result, good.passages[0].title)
        return [*steps[:place], failed, again, *steps[place + 1 :]]

    def _search(self, ask: str, thing: Thing, result: str, others: list[str]) -> Step:
        """`others` are wordings to fall back on."""
        query, title = ask.format(x=thing.name), thing.name
        if self._file_titles:
            own_page = result[0].isupper() and not re.search(r"\d", result) and self.chance(0.4)
            title = result if own_page else self.expand(self.pick(QUESTIONS["files"]))
        if others := [other for other in others if other.split()[2:] != ask.split()[2:]]:
            self._other_words[query] = self.pick(others).format(x=thing.name)
        return searched(query, result, title)

    def _kind(self, having: str = "links") -> str:
        common = ["person"] * 3 + ["firm", "firm", "town", "product", "software"]
        return self.pick([kind for kind in [*KINDS, *common] if having in KINDS[kind]])

    def _things(self, kind: str, count: int, bare: bool = False) -> list[Thing]:
        noun, style = self.pick(KINDS[kind]["nouns"].split("|")), "{name}"
        if kind != "person" and not bare and self.chance(0.22):
            quoted = kind in ("book", "film", "album") and self.chance(0.5)
            style = '"{name}"' if quoted else "the {noun} {name}"
        names = [self.name(kind) for _ in range(count)]
        if any(noun in name.lower() for name in names):
            style = "{name}"
        if len(set(names)) < count:
            raise Unfit
        return [Thing(kind, noun, name, style.format(noun=noun, name=name)) for name in names]

    def _link(self, kind: str, having: str = "names") -> tuple[grammar.Link, str, str, list[str]]:
        """A wording, the value's kind and noun, and other ways to ask."""
        entries = [
            e for e in KINDS[kind].get("links", ()) if having in KINDS[re.split(r"\W", e)[0]]
        ]
        if not entries:
            raise Unfit
        entry = self.pick(entries)
        if kind != "person" and self.chance(0.1):  # Too many rare words to learn by heart.
            entry = self.expand("[person: role <role>|person: by <verb>|firm: by <verb>]")
        head, wordings = entry.split(": ")
        target, _, nouns = head.rstrip(")").partition(" (")
        if target == "person":
            nouns += "|person|person|person|man|woman" if having != "names" else "|person"
        noun = self.pick((nouns or KINDS[target]["nouns"]).strip("|").split("|"))
        link = grammar.link(self.pick(wordings.split("; ")), target, noun)
        others = [ask for ask in link.asks + link.loose if ask.startswith(("Wh", "In ", "By "))]
        return link, target, noun, [ask for ask in others if " it " not in ask]

    def _hop(self, things: list[Thing], having: str = "links") -> list[Thing]:
        """What one relation leads to, from each of the things."""
        link, kind, noun, others = self._link(things[0].kind, having)
        phrase = self._pattern(link.phrases, things[0])
        found = []
        for thing in things:
            name = self.name(kind)
            steps = [*thing.steps, self._search(link.asks[0], thing, name, others)]
            found.append(Thing(kind, noun, name, phrase.format(x=thing.mention), steps))
        return found

    def _pattern(self, patterns: list[str], thing: Thing) -> str:
        """One that stays readable around the thing's mention."""
        fit = [p for p in patterns if thing.takes_possessive or "{x}'s" not in p]
        # A clause in the middle of another clause is hard even for people to read.
        if thing.steps and not re.fullmatch(r"the \w+( \w+)? of [^a-z].*|[^a-z].*", thing.mention):
            fit = [pattern for pattern in fit if pattern.endswith("{x}")]
        if not fit:
            raise Unfit
        return self.pick(fit)

    def _subjects(self, having: str, count: int, behind: float) -> list[Thing]:
        """Things with dates, counts or measures; a share of them are behind a chain."""
        if not self.chance(behind):
            return self._things(self._kind(having), count)
        things = self._hop(self._things(self._kind(), count), having)
        if having not in KINDS[things[0].kind]:
            raise Unfit
        if count == 2 and self.chance(0.6):
            things[self.pick([0, 1])] = self._things(things[0].kind, 1)[0]
        return things

    def _event(self, kind: str, first: bool = False) -> grammar.Event:
        dates = KINDS[kind]["dates"]
        entries = self.expand(dates[0] if first or self.chance(0.55) else self.pick(dates))
        return grammar.event(entries.split("; "), self.pick(entries.split("; ")))

    def _amount(self, kind: str, having: str = "") -> grammar.Amount:
        there = [key for key in ("counts", "measures") if key in KINDS[kind]]
        if not there:
            raise Unfit
        having = having or self.pick(there)
        entry = self.expand(self.pick(KINDS[kind][having]))
        if having == "measures":
            return grammar.measure(entry, by_noun=self.chance(0.4))
        if self.chance(0.15):
            entry = self.expand("has/have <things>")
        return grammar.count(entry)

    def _when(self, event: grammar.Event, thing: Thing, date: str, ask: str = "") -> Step:
        asks = [f"{start} {event.asked}?" for start in ("When", "In what year")]
        return self._search(ask or asks[0], thing, date, asks)

    def _how_much(self, amount: grammar.Amount, thing: Thing, number: int, style: str) -> Step:
        result = style.format(n=number, unit=amount.unit)
        return self._search(amount.ask, thing, result, [f"What is {self._phrase(amount, thing)}?"])

    def _phrase(self, amount: grammar.Amount, thing: Thing) -> str:
        phrase = self.expand(amount.phrase)
        return phrase.replace(" in {x}", " of {x}") if thing.kind == "person" else phrase

    def _style(self) -> str:
        return self.pick(["{n}", "{n:,}", "{n} {unit}", "{n:,} {unit}", "{n:,} {unit}"])

    def _last_hop(self, thing: Thing) -> tuple[str, Step]:
        """A question with a gap for the thing, and the search that answers it."""
        kind, draw = KINDS[thing.kind], self.random.random()
        if draw < 0.22 and "dates" in kind:
            event = self._event(thing.kind)
            starts = ["When", "When", "In what year", "In which year", "What year", "On what date"]
            asks = [f"{start} {event.asked}?" for start in starts]
            loose = [f"{{x}} {event.said} {end}?" for end in ("when", "in what year")]
            phrases = [f"the year {{x}} {event.said}", f"when {{x}} {event.said}"]
            if event.role:
                asks, loose = (
                    [f"What is the {event.role} of {{x}}?"],
                    [f"What is {{x}}'s {event.role}?"],
                )
                phrases = [f"the {event.role} of {{x}}"]
            question, ask = self._put(thing, asks, loose, phrases)
            full = 0 if "year" in ask else 1 if "date" in ask else 0.5
            return question, self._when(event, thing, self.date(self.years(1)[0], full), ask)
        if draw < 0.4 and "counts" in kind:
            amount = self._amount(thing.kind)
            phrase, loose = self._phrase(amount, thing), []
            if "things" in amount.words:
                loose = ["{{x}} {verbs} how many {things}?".format(**amount.words)]
                loose.append(f"What is {phrase}?")
            elif amount.ask.startswith("What"):
                loose = [f"What is {{x}}'s {amount.words['noun']}?", f"How large is {phrase}?"]
            question, _ = self._put(thing, [amount.ask], loose, [phrase])
            return question, self._how_much(amount, thing, self.numbers(1)[0], self._style())
        link, target, _, others = self._link(thing.kind)
        phrases = [phrase for phrase in link.phrases if not phrase.startswith("whoever")]
        question, ask = self._put(thing, link.asks, link.loose, phrases)
        return question, self._search(ask, thing, self.name(target), others)

    def _put(
        self, thing: Thing, asks: list[str], loose: list[str], phrases: list[str]
    ) -> tuple[str, str]:
        """The question's pattern and the search's, which are the same where the first is plain."""
        draw = self.random.random()
        loose = [p for p in loose if thing.takes_possessive or "{x}'s" not in p]
        if len(thing.steps) > 1 and not thing.steps[-1].command.startswith("Who "):
            loose = []
        if draw < 0.2:
            return self.pick(QUESTIONS["orders"]).format(p=self._pattern(phrases, thing)), asks[0]
        if draw < 0.42 and loose:
            return self.pick(loose), asks[0]
        ask = self.pick(asks)
        return ask, ask

    def chain(self, hops: int) -> Drawn:
        [thing] = self._things(self._kind(), 1)
        for _ in range(hops - 1):
            [thing] = self._hop([thing])
        question, step = self._last_hop(thing)
        return question.format(x=thing.mention), [*thing.steps, step]

    def told_chain(self) -> Drawn:
        """The first hop is a sentence or a clause of its own."""
        [start] = self._things(self._kind(), 1)
        link, kind, noun, others = self._link(start.kind, "links")
        if not link.predicate:
            raise Unfit
        name = self.name(kind)
        first = self._search(link.asks[0], start, name, others)
        question, last = self._last_hop(Thing(kind, noun, name, f"that {noun}"))
        some = f"{'an' if re.match('[aeio]', noun) else 'a'} {noun}"
        said = f"{start.mention} {link.predicate.format(v=some)}"
        if question.startswith("{x} ") and not link.role:
            return f"{said} {question.format(x='who' if kind == 'person' else 'that')}", [
                first,
                last,
            ]
        phrase = self.pick([p for p in link.phrases if "whoever" not in p]).format(x=start.mention)
        opening = self.expand("[Think of|Take|Consider|Find|Start with]") + f" {phrase}"
        if link.role:
            noun = link.role
        elif self.chance(0.6):
            opening = said
        then = question.format(x=self.expand(f"[that|that|this] {noun}"))
        return f"{opening.rstrip('.')}. {capital(then)}", [first, last]

    def whose_chain(self) -> Drawn:
        """The first hop goes backwards, from a value to the thing that has it."""
        [thing] = self._things(self._kind(), 1, bare=True)
        link, kind, noun, _ = self._link(thing.kind)
        if not link.predicate or "links" not in KINDS[kind]:
            raise Unfit
        known = Thing(kind, noun, name := self.name(kind), name)
        said = link.predicate.format(v="{x}")
        clause = f"{'who' if thing.kind == 'person' else 'that'} {said}"
        if link.role:
            clause = f"whose {link.role} is {{x}}"
        elif re.match(r"(is|was) \w+ed ", said) and self.chance(0.6):
            clause = said.split(" ", 1)[1]
        which = "Who" if thing.kind == "person" else f"Which {thing.noun}"
        thing.steps = [self._search(f"{which} {said}?", known, thing.name, [])]
        thing.mention = f"the {thing.noun} {clause.format(x=name)}"
        question, step = self._last_hop(thing)
        return question.format(x=thing.mention), [*thing.steps, step]

    def relative(self) -> Drawn:
        """One word that hides two hops."""
        word, roles = self.pick(list(DOMAINS["relatives"].items()))
        [thing] = self._things("person", 1)
        phrase = self.pick([f"the {word} of {thing.name}", f"{thing.name}'s {word}"])
        for role in roles.split():
            name, ask = self.name("person"), f"Who is the {role} of {{x}}?"
            step = self._search(ask, thing, name, [f"Who was {{x}}'s {role}?"])
            thing = Thing("person", "person", name, phrase, [*thing.steps, step])
        if self.chance(0.9):
            return self.expand("Who [is|is|is|was] ") + f"{phrase}?", thing.steps
        question, step = self._last_hop(thing)
        return question.format(x=phrase), [*thing.steps, step]

    def _contest(self, things: list[Thing]) -> tuple[str, str, str, list[Step]]:
        """The word for `compare`, a predicate, its yes-or-no question, and each one's search."""
        kind = things[0].kind
        if self.chance(0.5) or "counts" not in KINDS[kind]:
            by_age = self.chance(0.25) and re.search(
                r"born|founded|built|formed|released|launched|established|published",
                KINDS[kind]["dates"][0],
            )
            event = self._event(kind, first=bool(by_age))
            if by_age:
                event = grammar.event([], KINDS[kind]["dates"][0].split("; ")[0])
                word = self.pick(["older", "younger" if kind == "person" else "newer"])
                said, check = f"is {word}", f"Is {{x}} {word} than {{y}}?"
            else:
                word = self.pick(
                    ["first", "first", "earlier", "later", "later", "last", "more recently"]
                )
                said = f"{event.said} {word}"
                than = {"first": "before", "last": "after"}.get(word, f"{word} than")
                check = f"{capital(event.asked)} {than} {{y}}?"
            dates = [self.date(year) for year in self.years(len(things))]
            return (
                word,
                said,
                check,
                [self._when(event, *pair) for pair in zip(things, dates, strict=True)],
            )
        amount, style = self._amount(kind), self._style()
        word, said, check = self.pick(amount.predicates)
        pairs = zip(things, self.numbers(len(things)), strict=True)
        return word, self.expand(said), check, [self._how_much(amount, *p, style) for p in pairs]

    def _choice(self, said: str, things: list[Thing]) -> str:
        """Asks of which of the things something can be said."""
        *rest, last = (thing.mention for thing in things)
        either, both = (f"{', '.join(rest)} {word} {last}" for word in ("or", "and"))
        noun = things[0].noun if things[0].mention == things[0].name else "one"
        which = (
            "who" if things[0].kind == "person" else self.expand(f"which[| {noun}| {noun}| one]")
        )
        patterns = [
            *[f"{capital(which)} {said}, {either}?"] * 5,
            f"{capital(which)} {said}: {either}?",
            f"{self.pick(['Between', 'Of', 'Out of'])} {both}, {which} {said}?",
            f"{self.pick(['Between', 'Of', 'Comparing'])} {both}, {which} {said}?",
            f"{either}: {which} {said}?",
            f"Which of {both} {said}?",
            f"{capital(which)} {said} out of {both}?",
            f"Tell me {which} {said}, {either}.",
        ]
        if said.startswith(("is ", "was ")):
            patterns += [f"{capital(said.split()[0])} {either} {said.split(' ', 1)[1]}?"] * 2
        return self.pick(patterns)

    def _ranked(
        self, word: str, named: list[Thing], things: list[Thing], found: list[Step]
    ) -> list[Step]:
        steps = [s for t, last in zip(things, found, strict=True) for s in (*t.steps, last)]
        values = {thing.name: step.result for thing, step in zip(named, found, strict=True)}
        return [*steps, ordered(_PLAIN.get(word, word), values)]

    def comparison(self) -> Drawn:
        things = self._subjects("dates", 2, behind=0.08)
        word, said, _, found = self._contest(things)
        return self._choice(said, things), self._ranked(word, things, things, found)

    def comparison_of_three(self) -> Drawn:
        things = self._things(self._kind("dates"), 3, bare=True)
        word, said, _, found = self._contest(things)
        if word in _PLAIN:
            raise Unfit
        most = {"more": "most", "less": "least", "more recently": "most recently"}.get(word)
        most = most or re.sub("er$", "est", word)
        article = "" if word in ("first", "last", "earlier", "later", "more recently") else "the "
        said = re.sub(rf"(the |a )?\b{word}\b", article + most, said)
        return self._choice(said, things), self._ranked(most, things, things, found)

    def comparison_of_chains(self) -> Drawn:
        """The options are named, but what is compared is one hop further."""
        named = self._things("film" if self.chance(0.15) else self._kind(), 2, bare=True)
        link, kind, noun, others = self._link(named[0].kind, "dates")
        if "dates" not in KINDS[kind] or not link.predicate:
            raise Unfit
        things = []
        for start in named:
            step = self._search(link.asks[0], start, name := self.name(kind), others)
            things.append(Thing(kind, noun, name, name, [step]))
        word, said, _, found = self._contest(things)
        head, that = link.role or noun, "who" if kind == "person" else "that"
        phrase = f"the {head} {that} {said}"
        if re.fullmatch(r"is \w+er", said) and self.chance(0.7):
            phrase = f"the {word} {head}"
        elif said.startswith("has ") and self.chance(0.6):
            phrase = f"the {head} with {said[4:]}"
        question = self._choice(
            f"has {phrase}" if link.role else link.predicate.format(v=phrase), named
        )
        if link.role and self.chance(0.3):
            whose = "Whose" if named[0].kind == "person" else f"Which {named[0].noun}'s"
            question = f"{whose} {head} {said}, {named[0].name} or {named[1].name}?"
        return question, self._ranked(word, named, things, found)

    def life_spans(self) -> Drawn:
        things, steps, spans = self._things("person", 2), [], {}
        born, died = (grammar.event([], entry) for entry in ("be was born", "do died/die"))
        for thing, year, age in zip(
            things, self.years(2), self.random.sample(range(25, 95, 3), 2), strict=True
        ):
            start, end = self.date(year - 70, 0.8), self.date(year - 70 + age, 0.8)
            steps += [self._when(born, thing, start), self._when(died, thing, end)]
            spans[thing.name] = f"{start} to {end}"
        said = self.pick(["lived longer"] * 4 + ["had the longer life", "had the shorter life"])
        word = "longer" if "longer" in said else "shorter"
        return self._choice(said, things), [*steps, ordered(word, spans)]

    def is_it_more(self) -> Drawn:
        things = self._things(self._kind("dates"), 2)
        word, _, check, found = self._contest(things)
        word = {"first": "before", "last": "after"}.get(word, word)
        question = check.format(x=things[0].mention, y=things[1].mention)
        return question, self._ranked(word, things, things, found)

    def is_it_the_same(self) -> Drawn:
        things = self._subjects("links", 2, behind=0.15)
        link, kind, noun, others = self._link(things[0].kind)
        if not link.predicate:
            raise Unfit
        word = "same" if self.chance(0.85) else "different"
        pair = f"{things[0].mention} and {things[1].mention}"
        value = f"the same {link.role or noun}"
        if word == "different":
            value = re.sub(r"(?<=[^aeiou])ys$", "ies", f"different {link.role or noun}s")
            if value.endswith("ss"):
                raise Unfit
        question = link.check_both.format(x=pair, v=value)
        if link.role:
            question = (
                f"Do {pair} {self.pick(['have', 'share']) if word == 'same' else 'have'} {value}?"
            )
        elif word == "same" and self.chance(0.25):
            question = link.check.format(x=things[0].mention, v=f"{value} as {things[1].mention}")
        values = [self.name(kind), self.name(kind)]
        values[1] = self.pick(values)
        steps = []
        for thing, found in zip(things, values, strict=True):
            steps += [*thing.steps, self._search(link.asks[0], thing, found, others)]
        return question, [*steps, matched(word, *values)]

    def is_it_so(self) -> Drawn:
        """One claim: about one thing, about both of two, or about one of two."""
        form = self.pick(["one", "both", "both", "which", "which"])
        things = self._subjects("links", 1 if form == "one" else 2, behind=0.6 * (form == "one"))
        link, kind, _, _ = self._link(things[0].kind)
        if not link.predicate:
            raise Unfit
        value, answers = self.name(kind), [self.pick(["yes", "yes", "no"]) for _ in things]
        if form == "one":
            question = link.check.format(x=things[0].mention, v=value)
        elif form == "both":
            pair = f"{things[0].mention} and {things[1].mention}"
            question = link.check_both.format(
                x=self.pick([f"both {pair}", f"{pair} both"]), v=value
            )
        else:
            question = self._choice(link.predicate.format(v=value), things)
            answers = self.random.sample(["yes", "no"], 2)
        ask, steps = link.check.format(x="{x}", v=value), []
        for thing, answer in zip(things, answers, strict=True):
            steps += [*thing.steps, self._search(ask, thing, answer, [])]
        return question, steps

    def _sum(self, table: str, words: dict[str, str], numbers: list[int]) -> tuple[str, Step]:
        question, expression = self.pick(QUESTIONS[table]).split(" => ")
        high, low, randint = max(numbers), min(numbers), self.random.randint
        values = {"a": numbers[0], "b": numbers[-1], "high": high, "low": low}
        values |= {"k": randint(2, min(low - 1, self.pick([20, 90, 400]))), "m": randint(2, 12)}
        values |= {"c": 5 * randint(1, 16), "now": high + randint(5, 40)}
        values["big"] = (high // 100 + randint(1, 9)) * 100
        if table in ("one_year", "one_age"):
            values["k"] = randint(2, 75)
        step = calculated(expression.format(**values))
        if step.result.startswith("-"):
            raise Unfit
        return self.expand(question).format(**words, **values), step

    def sum_of_amounts(self, count: int) -> Drawn:
        having = self.pick(["counts", "counts", "measures"])
        things = self._subjects(having, count, behind=0.25)
        amount, style = self._amount(things[0].kind, having), self._style()
        table, phrase = "amount", self._phrase(amount, things[0])
        if "things" in amount.words and self.chance(0.6):
            fits = count == 2 or (amount.words["verbs"] == "has" and things[0].kind != "person")
            table = "count" if fits else table
        elif "more" in amount.words and " " not in amount.words["more"]:
            table = "measure"
        elif "more" in amount.words:
            raise Unfit
        if phrase.startswith("the ") and amount.ask.startswith("What") and self.chance(0.3):
            phrase = self._pattern(
                [phrase, f"{{x}}'s {amount.words['noun']}"], max(things, key=lambda t: len(t.steps))
            )
        x, y = things[0].mention, things[-1].mention
        words = amount.words | {"x": x, "y": y, "p": phrase.format(x=x), "q": phrase.format(x=y)}
        numbers, steps = self.numbers(count), []
        question, last = self._sum(
            f"one_{table}" if count == 1 else f"two_{table}s", words, numbers
        )
        for thing, number in zip(things, numbers, strict=True):
            steps += [*thing.steps, self._how_much(amount, thing, number, style)]
        return question, [*steps, last]

    def sum_of_years(self, count: int) -> Drawn:
        things = self._subjects("dates", count, behind=0.2)
        kind = things[0].kind
        by_age = kind in ("person", "firm", "school", "building", "team") and self.chance(0.5)
        event = self._event(kind)
        if by_age:
            event = grammar.event([], KINDS[kind]["dates"][0].split("; ")[0])
        phrase = self.expand(f"the year [|in which |that ]{{x}} {event.said}")
        if event.role.endswith("year"):
            phrase = f"the {event.role} of {{x}}"
        x, y = things[0].mention, things[-1].mention
        words = {"x": x, "y": y, "p": phrase.format(x=x), "q": phrase.format(x=y)}
        words |= {
            "e": f"{x} {event.said}",
            "d": event.asked.format(x=x),
            "g": event.asked.format(x=y),
        }
        table, years, steps = "age" if by_age else "year", self.years(count), []
        question, last = self._sum(f"one_{table}" if count == 1 else f"two_{table}s", words, years)
        for thing, year in zip(things, years, strict=True):
            steps += [*thing.steps, self._when(event, thing, self.date(year, 0.3))]
        return question, [*steps, last]

    def plain_sum(self) -> Drawn:
        question, step = self._sum("no_amount", {}, self.numbers(1))
        return question, [step]


class Biographer(Framer):
    """Frames on people, half of whom have the long names and ranks that must be copied whole."""

    def name(self, kind: str) -> str:
        if kind == "person" and self.chance(0.5):
            return self.expand(self.pick(BIOGRAPHY["names"]))
        return super().name(kind)

    def life_of_relative(self) -> Drawn:
        [person] = self._things("person", 1)
        role = self.pick(BIOGRAPHY["roles"])
        first = self._search(f"Who is the {role} of {{x}}?", person, self.name("person"), [])
        mention = self.pick([f"{person.name}'s {role}"] * 3 + [f"the {role} of {person.name}"])
        question, ask, kind = self.pick(BIOGRAPHY["facts"]).split(" => ")
        result = self.date(self.years(1)[0], 0.8) if kind == "date" else self.name(kind)
        last = self._search(ask, Thing("person", "person", first.result, mention), result, [])
        return self.expand(question).format(x=mention), [first, last]


_MIX: list[tuple[str, int, Callable[[Framer], Drawn]]] = [
    ("one hop", 100, lambda framer: framer.chain(1)),
    ("two hops", 235, lambda framer: framer.chain(2)),
    ("two hops", 35, Framer.told_chain),
    ("two hops", 25, Framer.whose_chain),
    ("relatives", 45, Framer.relative),
    ("three hops", 50, lambda framer: framer.chain(3)),
    ("four hops", 12, lambda framer: framer.chain(4)),
    ("comparison", 105, Framer.comparison),
    ("comparison of three", 18, Framer.comparison_of_three),
    ("comparison of chains", 45, Framer.comparison_of_chains),
    ("life spans", 16, Framer.life_spans),
    ("yes or no", 30, Framer.is_it_more),
    ("yes or no", 32, Framer.is_it_the_same),
    ("yes or no", 36, Framer.is_it_so),
    ("arithmetic", 78, lambda framer: framer.sum_of_amounts(1)),
    ("arithmetic", 72, lambda framer: framer.sum_of_amounts(2)),
    ("arithmetic", 20, lambda framer: framer.sum_of_years(1)),
    ("arithmetic", 36, lambda framer: framer.sum_of_years(2)),
    ("arithmetic", 10, Framer.plain_sum),
]


def lessons(seed: int, count: int = 1000) -> list[Lesson]:
    """About `count` of them, with every kind of question among them."""
    framer, whole = Framer(seed), sum(weight for _, weight, _ in _MIX)
    return [
        framer.lesson(kind, draw)
        for kind, weight, draw in _MIX
        for _ in range(max(1, round(count * weight / whole)))
    ]
