"""A kind of question that the starter was never taught: comparisons whose order is only implied.

Every comparison in its lessons names its order with a word such as "earlier" or "more". These use
a verb instead, which `compare` does not know either, so the planner must find the word itself.
Training and test share the wordings, and are about different invented firms.
"""

import random
from itertools import product
from typing import Any

SIZES = {"train": 200, "test": 100}
FACTS = {
    "founded": ("{} was founded in {}.", range(1850, 2020)),
    "staff": ("{} has {} employees.", range(20, 900)),
    "price": ("{} charges {} dollars.", range(10, 99)),
}
WORDINGS = [
    ("Which firm's founding predates the other's, {} or {}?", "founded", min),
    ("Which firm's founding postdates the other's, {} or {}?", "founded", max),
    ("Which firm was founded when the other already existed, {} or {}?", "founded", max),
    ("Which firm outnumbers the other in employees, {} or {}?", "staff", max),
    ("Which firm trails the other in employees, {} or {}?", "staff", min),
    ("Which firm undercuts the other in what it charges, {} or {}?", "price", min),
]
_STEMS = "Ab Bre Cas Dun Esk Fal Gil Hov Isk Jun Kro Lud Mev Nyb Osk Pru Quel Rav Sol Tul"
_ENDINGS = "ane berg cott dell ford gate holm ley mere ney over pool rick stow thorp vane"

Rows = list[dict[str, Any]]


def make_files() -> dict[str, Rows]:
    """The rows of `train`, `test` and `corpus`."""
    rng = random.Random(0)
    names = [f"{stem}{end} Ltd" for stem, end in product(_STEMS.split(), _ENDINGS.split())]
    rng.shuffle(names)
    values = {name: {fact: rng.choice(span) for fact, (_, span) in FACTS.items()} for name in names}
    files: dict[str, Rows] = {"corpus": []}
    for name, own in values.items():
        text = " ".join(FACTS[fact][0].format(name, value) for fact, value in own.items())
        files["corpus"].append({"title": name, "text": text})
    for split, firms in (("train", names[::2]), ("test", names[1::2])):
        files[split] = []
        while len(files[split]) < SIZES[split]:
            wording, fact, choose = rng.choice(WORDINGS)
            pair = {name: values[name][fact] for name in rng.sample(firms, 2)}
            if len(set(pair.values())) == 2:
                answer = choose(pair, key=pair.get)
                question = wording.format(*pair)
                files[split].append({"question": question, "answer": answer, "kind": fact})
    return files
