"""Lessons from public questions: 2WikiMultiHopQA, MuSiQue, HotpotQA and Break."""

import json
import random
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from episodes import MAX_TURNS, Lesson, capital, matched, ordered, searched
from frames import KINDS, Inventor, Unfit

from agentflow_env.errors import ToolError
from agentflow_env.memory import Step

Row = dict[str, Any]
Search = Callable[[str], Step]

RELATIONS: dict[str, list[str]] = tomllib.loads(
    Path(__file__).with_name("relations.toml").read_text(encoding="utf-8")
)
_ORDER = re.compile(
    r"\b(earlier|earliest|first|before|later|latest|last|after|more recently|most recently|older"
    r"|oldest|younger|youngest|newer|more|most|fewer|less|larger|largest|smaller|longer|longest"
    r"|shorter|higher|highest|lower|taller|tallest)\b"
)
_SMALL_WORDS = """a an and are as at be by called did do does for from had has have how in is it its
located many name of on or s that the to was were what when where which who whom with"""
_SMALL = set(_SMALL_WORDS.split())
_ASKS = r"(?i)(in |on |at |by |for |to |from |during )?(wh(o|om|at|en|ere|ich|y)|how)\b"


def _rows(path: Path, rng: random.Random) -> list[Row]:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    for row in rows:
        row["question"] = " ".join(row["question"].split())
    return rng.sample(rows, len(rows))


def _fit(make: Callable[[Row], Lesson], rows: Iterable[Row], count: int) -> list[Lesson]:
    """The first `count` of the rows that make a clean lesson."""

    def made() -> Iterator[Lesson]:
        for row in rows:
            with suppress(Unfit, ToolError):
                yield make(row)

    return list(islice(made(), count))


def _words(text: str) -> set[str]:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return set(re.findall(r"\w+", plain.lower())) - _SMALL


def _alike(first: str, second: str) -> bool:
    """Whether one is the other, perhaps with more or fewer words."""
    a, b = _words(first), _words(second)
    return bool(a and b) and (a <= b or b <= a or len(a & b) >= max(2, 0.6 * len(a | b)))


def _wording(relation: str, rng: random.Random) -> str:
    if relation not in RELATIONS:
        raise Unfit
    return rng.choice(RELATIONS[relation] + RELATIONS[relation][:1] * 2)


def _spelling(name: str, question: str) -> str:
    """The name as the question has it, with its bracketed qualifier."""
    found = re.search(rf"(?<!\w){re.escape(name)}(?!\w)( \([^)]*\))?", question, re.IGNORECASE)
    return found[0] if found else ""


def two_wiki(path: Path, seed: int, count: int, search: Search | None) -> list[Lesson]:
    """Every other one is played with `search`, if that is given. Rare wordings come first."""
    rng, seen, ranked = random.Random(seed), Counter[str](), []
    for row in _rows(path, rng):
        shape = row["question"]
        for subject, _, _ in row["evidences"]:
            shape = shape.replace(_spelling(subject, shape) or subject, "")
        # Questions on whether two things are the same are a far larger share here than in use.
        seen[shape] += 3 if " same " in shape else 1
        ranked.append((0 if row["type"] == "inference" else seen[shape], row))
    rows = [row for _, row in sorted(ranked, key=lambda pair: pair[0])]
    real = {row["id"] for row in rows[::2]}
    return _fit(lambda row: _two_wiki(row, search if row["id"] in real else None), rows, count)


def _two_wiki(row: Row, search: Search | None) -> Lesson:
    rng, question, facts = random.Random(row["id"]), row["question"], row["evidences"]
    compares = "comparison" in row["type"]
    hops = 1 if row["type"] == "comparison" else 2
    if len(facts) != hops * (1 + compares):
        raise Unfit
    chains = [facts[0::2], facts[1::2]] if compares else [facts]
    names = [_spelling(chain[0][0], question) for chain in chains]
    if not all(names) or len(set(names)) < len(names):
        raise Unfit
    asks = [_wording(relation, rng) for _, relation, _ in chains[0]]
    if role := re.search(r"'s (husband|wife)\b", question):
        asks[0] = rng.choice([asks[0], f"Who is the {role[1]} of {{x}}?"])
    steps: list[Step] = []
    values: dict[str, str] = {}
    spare = MAX_TURNS - len(facts) - compares
    for name, chain in sorted(zip(names, chains, strict=True), key=lambda p: question.find(p[0])):
        subject = name
        for ask, fact in zip(asks, chain, strict=True):
            played = _play(ask, subject, fact, search, may_retry=spare > 0)
            steps, spare, subject = steps + played, spare + 1 - len(played), played[-1].result
        values[name] = subject
    if compares:
        steps.append(_two_wiki_comparison(row, values))
    kind = row["type"] + ("+retry" if len(steps) > len(facts) + compares else "")
    return Lesson("2wiki, real search" if search else "2wiki", kind, question, steps, row["id"])


def _two_wiki_comparison(row: Row, values: dict[str, str]) -> Step:
    if row["answer"] in ("yes", "no"):
        return matched("same", *values.values())
    bare = row["question"]
    for name in values:
        bare = bare.replace(name, "")
    if not (word := _ORDER.search(bare)):
        raise Unfit
    step = ordered(word[0], values)
    if not _alike(step.result, row["answer"]):
        raise Unfit
    return step


def _play(
    ask: str, name: str, fact: list[str], search: Search | None, may_retry: bool
) -> list[Step]:
    """The real result if it is right; a retry if that mends a visible miss; else the gold."""
    subject, relation, value = fact
    query = ask.format(x=name)
    if search:
        step = search(query)
        if _alike(step.result, value):
            return [step]
        if may_retry and not (step.ok and _alike(step.source, subject)):
            for other in [other for other in RELATIONS[relation] if other != ask][:1]:
                again = search(other.format(x=name))
                if _alike(again.result, value):
                    return [step, again]
    qualifier = re.search(r" \(.*\)$", name)
    title = subject + (qualifier[0].lower() if qualifier and "(" not in subject else "")
    return [searched(query, value, title)]


def musique(path: Path, seed: int, count: int) -> list[Lesson]:
    """Many of its questions share steps, so each step is taught only a few times."""
    rng, taught = random.Random(seed), Counter[str]()

    def make(row: Row) -> Lesson:
        keys = [step["answer"] + re.sub(r"#\d", "", step["question"]) for step in row["steps"]]
        if taught[keys[-1]] >= 2 or any(taught[key] >= 4 for key in keys):
            raise Unfit
        lesson = _musique(row, rng)
        taught.update(keys)
        return lesson

    return _fit(make, _rows(path, rng), count)


def _musique(row: Row, rng: random.Random) -> Lesson:
    question, steps = row["question"], list[Step]()
    if len(question) > 190 or not re.search(r"\s\W?[A-Z\d]", question):
        raise Unfit
    stems = {word[:4] for word in _words(question)}
    for number, step in enumerate(row["steps"], 1):
        text, answer = step["question"], re.sub(r"^(In|in|During|at|on) ", "", step["answer"])
        if re.search(r"Who's|country for|#\d (wife|husband|son|father|mother)|birth country", text):
            raise Unfit
        subject, _, relation = text.partition(" >> ")
        own = re.sub(r"#\d", "", subject)
        unknown = {word for word in _words(own) if word[:4] not in stems}
        named = _words(" ".join(re.findall(r"(?<!^)\b[A-Z\d]\w*", own)))
        # A planner cannot write what neither the question nor a result has told it.
        if unknown & named or len(unknown) > (0 if relation else min(2, len(_words(own)) / 2)):
            raise Unfit
        if relation:
            is_last = number == len(row["steps"])
            text = _musique_wording(relation, question, answer, is_last, rng).format(x=subject)
        elif not re.match(_ASKS, text) and not re.search(r"\b(what|which|who)\b.*\?", text):
            raise Unfit
        text = re.sub(r"(#\d) (?=[?,.]|'s)", r"\1", text)
        earlier = [steps[int(digit) - 1].result for digit in re.findall(r"#(\d)", text)]
        query = _filled(text, steps)
        names = re.findall(r"(?<!^)\b[A-Z][\w'-]+(?: (?:of |the )*[A-Z][\w'-]+)*", query)
        title = _filled(subject, steps) if relation else [*earlier, *names, answer][0]
        title = capital(re.sub(r"^(the|in) |'s$", "", title))
        steps.append(searched(_as_question(query, question), answer, title))
    return Lesson("musique", f"{len(steps)} hops", question, steps, row["id"])


def _musique_wording(
    relation: str, question: str, answer: str, is_last: bool, rng: random.Random
) -> str:
    if "administrative territorial entity" in relation and relation.startswith("located"):
        nouns = re.findall(r"\b(county|state|district|province|city|region|borough)\b", question)
        shown = [noun for noun in nouns if noun in answer.lower()]
        if noun := shown or (nouns if is_last else nouns[-1:] * (len(nouns) > 1)):
            return rng.choice(
                [f"Which {noun[0]} is {{x}} in?", f"In which {noun[0]} is {{x}} located?"]
            )
    return _wording(relation, rng)


def _filled(text: str, steps: list[Step]) -> str:
    filled = re.sub(r"#(\d)", lambda found: steps[int(found[1]) - 1].result, text)
    return re.sub(r"(?i)\b(the|in) \1\b", r"\1", filled)


def _as_question(text: str, question: str) -> str:
    """With a capital, a question mark, and names in the question's own case."""
    cased = {word.lower(): word for word in re.findall(r"(?<=\s)[A-Z]\w+", question)}
    text = re.sub(r" (?=[,?]|'s\b)", "", " ".join(text.split())).rstrip("?. ")
    text = re.sub(r"\b[a-z]\w+", lambda w: w[0] if w[0] in _SMALL else cased.get(w[0], w[0]), text)
    return capital(text) + "?"


def hotpot(path: Path, seed: int, count: int) -> list[Lesson]:
    """Questions that describe their answer are best asked whole."""
    nests = re.compile(
        r"\b(of|for|in|by|with|to|did|does) (the|an?) [\w -]+ (that|who|which|whose|where)\b"
        r"|\bthe \w+ of the \w+ of\b|^(When|Where|How|In what year|What year)\b|\bborn\?"
    )

    def make(row: Row) -> Lesson:
        question, answer = row["question"], row["golden_answers"][0]
        titles = row["metadata"]["supporting_titles"]
        own = [title for title in titles if _alike(title, answer)]
        if row["metadata"]["kind"] == "chain":
            fits = bool(own) and not nests.search(question) and " or " not in question
        else:
            fits = bool(re.search(r"in common|shared?\b", question)) and answer not in ("yes", "no")
        # A longer one would not fit in an action.
        if not fits or len(question) > 135 or not question.endswith("?"):
            raise Unfit
        step = searched(question, answer, (own or titles)[0])
        return Lesson("hotpotqa", "asked whole", question, [step], row["id"])

    return _fit(make, _rows(path, random.Random(seed)), count)


def break_steps(path: Path, seed: int, count: int) -> list[Lesson]:
    """Break gives no answers, so the results are invented."""
    invent = Inventor(seed)
    rows = [row for row in _rows(path, invent.random) if row["id"].startswith("HOTPOT")]
    for row in rows:
        row["steps"] = [" ".join(step.split()[1:]) for step in row["steps"]]
    makers: list[tuple[str, float, Callable[[Row, Inventor], list[Step]]]] = [
        ("comparison", 0.35, _break_comparison),
        ("yes or no", 0.3, _break_claims),
        ("two hops", 0.35, _break_chain),
    ]
    found = []
    for kind, share, steps in makers:

        def make(row: Row, kind: str = kind, steps: Any = steps) -> Lesson:
            if len(row["question"]) > 150:
                raise Unfit
            return Lesson("break", kind, row["question"], steps(row, invent), row["id"])

        found += _fit(make, rows, round(count * share))
    return found


def _options(first: str, second: str, question: str) -> tuple[str, list[str]]:
    """What two steps share, with {x} for the names in which they differ; and those names."""
    a, b, start, end = first.split(), second.split(), 0, 0
    limit = min(len(a), len(b)) - 1
    while start < limit and a[start] == b[start] and a[start].islower():
        start += 1
    while start + end < limit and a[-1 - end] == b[-1 - end]:
        end += 1
    while end and not a[-end].islower():  # A shared last word of the names, such as Hospital.
        end -= 1
    names = [" ".join(words[start : len(words) - end]) for words in (a, b)]
    if not start or not all(name in question and not name[0].islower() for name in names):
        raise Unfit
    return " ".join([*a[:start], "{x}", *a[len(a) - end :]]), sorted(names, key=question.find)


def _break_comparison(row: Row, invent: Inventor) -> list[Step]:
    question, word = row["question"], _ORDER.search(row["question"])
    if not word or not re.match(
        r"\['select', 'select', ('aggregate', )*'comparison'", row["operators"]
    ):
        raise Unfit
    ask, names = _options(*row["steps"][:2], question)
    values = [str(number) for number in invent.random.sample(range(2, 60), 2)]
    if re.match("how (old|young)", ask):
        if not question.startswith("Who"):
            raise Unfit
        ask = "when was {x} born"
    if ask.startswith(("when was", "when did")):
        values = [invent.date(year) for year in invent.years(2)]
    elif things := re.fullmatch(r"(?:the )?(?:number of )?([a-z ]+s) (?:of|in) \{x\}", ask):
        ask = f"how many {things[1]} does {{x}} have"
    elif re.fullmatch(r"(the )?(population|height|length|area) of \{x\}", ask):
        ask = f"what is the {ask.removeprefix('the ')}"
        values = [f"{number:,}" for number in invent.numbers(2)]
    else:
        raise Unfit
    if "before or after" in question or (ask.startswith("when") and word[0] in ("more", "most")):
        raise Unfit
    found = dict(zip(names, values, strict=True))
    steps = [searched(capital(ask.format(x=name)) + "?", found[name], name) for name in names]
    return [*steps, ordered(word[0], found)]


def _break_claims(row: Row, invent: Inventor) -> list[Step]:
    question = row["question"]
    if not row["operators"].startswith("['boolean', 'boolean', ") or len(row["steps"]) != 3:
        raise Unfit
    ask, names = _options(*row["steps"][:2], question)
    ask = re.sub(r"^if \{x\} (is|was) ", r"\1 {x} ", ask)
    # Break often leaves articles out, and such rows would teach broken English.
    if not re.match(r"(is|was) \{x\} (an? |from |in |[A-Z]\w+$|\w+ed (in|by|for|to) )", ask):
        raise Unfit
    answers = [invent.pick(["yes", "yes", "no"]) for _ in names]
    if row["operators"].endswith("'comparison']"):
        answers = invent.random.sample(["yes", "no"], 2)
    pairs = zip(names, answers, strict=True)
    return [searched(capital(ask.format(x=name)) + "?", answer, name) for name, answer in pairs]


_PEOPLE = re.compile(
    r"(person|man|woman|actor|actress|singer|director|author|writer|player|musician|star|father"
    r"|mother|wife|husband|son|daughter|founder|producer|composer|creator|coach|artist|host"
    r"|rapper|politician|president|guitarist|scientist|footballer|novelist|owner|character)$"
)
_KINDS = {noun: kind for kind, about in KINDS.items() for noun in about["nouns"].split("|")}
_KINDS |= {"where": "town", "birthplace": "town", "team": "team", "stadium": "building"}


def _break_chain(row: Row, invent: Inventor) -> list[Step]:
    if row["operators"] != "['select', 'project']":
        raise Unfit
    question, (first, second) = row["question"], row["steps"]
    names = re.findall(r"\b[A-Z][\w'-]+(?: [A-Z][\w'-]+)*", first)
    if (
        not names
        or "#1" not in second
        or re.search(r"name of #1|[()!]| there |ing$", first + second)
    ):
        raise Unfit
    steps: list[Step] = []
    for phrase in (first, second):
        ask, head = _break_question(phrase)
        if re.search(r"\b(year|date|when|birthday)\b", head):
            result = invent.date(invent.years(1)[0], 0 if "year" in head else 0.7)
        elif head == "population":
            result = f"{invent.numbers(1)[0]:,}"
        elif head == "nationality":
            result = invent.pick(["American", "Irish", "German"])
        elif _PEOPLE.search(head):
            result = invent.name("person")
        elif kind := _KINDS.get(head.split()[-1]):
            result = invent.name(kind)
        else:
            raise Unfit
        title = steps[0].result if steps else names[-1]
        steps.append(searched(_as_question(_filled(ask, steps), question), result, title))
    return steps


def _break_question(phrase: str) -> tuple[str, str]:
    """One of Break's noun phrases as a question, and the words for what it asks."""
    phrase = phrase.removeprefix("the ")
    if found := re.fullmatch(r"(when|where) (was|is|did) #1 \w+", phrase):
        return phrase, found[1]
    if found := re.fullmatch(
        r"(year|date|city|country|state) (?:that |when )?#1 (was|is) (.+)", phrase
    ):
        start = "on" if found[1] == "date" else "in"
        return f"{start} what {found[1]} {found[2]} #1 {found[3].removesuffix(' in')}", found[1]
    verb = r"(?:[a-z]+ed|is|was|wrote|won|owns|plays|stars|made|sang)"
    if found := re.fullmatch(rf"((?:\w+ )?[a-z]+(?<!s)) (?:that|who|which) ({verb} .+)", phrase):
        return f"{'who' if found[1] == 'person' else f'which {found[1]}'} {found[2]}", found[1]
    if found := re.fullmatch(r"((?:[a-z]+ )?[a-z]+(?<!s)) of (#1|(?:the )?[A-Z].*)", phrase):
        return f"{'who' if _PEOPLE.search(found[1]) else 'what'} is the {phrase}", found[1]
    raise Unfit
