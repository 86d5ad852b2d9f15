"""Generated word problems. No problem's numbers recur in another split."""

import math
import random
from collections.abc import Callable
from functools import lru_cache

from agentflow_env.tasks import Task

SIZES = {"train": 1000, "validation": 40, "test": 200}

_NAMES = ("Anna", "Boris", "Clara", "David", "Elena", "Hugo")
_THINGS = ("apples", "books", "coins", "marbles", "pencils", "stamps", "tickets")

# Each form has a kind, its answer from a large, a middling and a small number, and its wordings.
_FORMS: tuple[tuple[str, Callable[[int, int, int], float], tuple[str, ...]], ...] = (
    (
        "one step",
        lambda a, b, c: a + b,
        (
            "{who} has {a} {things} and gets {b} more. How many are there now?",
            "One box holds {a} {things} and another holds {b}. How many do both hold?",
        ),
    ),
    (
        "one step",
        lambda a, b, c: a - b,
        (
            "{who} has {a} {things} and gives {b} away. How many are left?",
            "A shop sold {b} of its {a} {things}. How many remain?",
        ),
    ),
    (
        "one step",
        lambda a, b, c: a * c,
        (
            "{who} fills {c} bags with {a} {things} each. How many {things} is that?",
            "A shop sells {a} {things} a day. How many does it sell in {c} days?",
        ),
    ),
    (
        "one step",
        lambda a, b, c: a / c,
        (
            "{a} {things} are shared equally among {c} children. How many does each get?",
            "{who} packs {a} {things} into bags of {c}. How many bags are filled?",
        ),
    ),
    (
        "two steps",
        lambda a, b, c: c * a - b,
        (
            "{who} buys {c} boxes of {a} {things} and gives {b} away. How many are left?",
            "There are {c} shelves with {a} {things} each, and {b} are sold. How many remain?",
        ),
    ),
    (
        "two steps",
        lambda a, b, c: c * a + b,
        (
            "{who} has {c} boxes of {a} {things} and {b} loose ones. How many is that in all?",
            "{who} has {b} {things} and buys {c} packs of {a}. How many are there now?",
        ),
    ),
    (
        "two steps",
        lambda a, b, c: a + b - c,
        (
            "{who} has {a} {things}, finds {b} more and loses {c}. How many are there now?",
            "A shop had {a} {things}, received {b} and sold {c}. How many does it have?",
        ),
    ),
    (
        "program",
        lambda a, b, c: math.gcd(a, b),
        (
            "What is the largest number that divides both {a} and {b}?",
            "Find the highest common factor of {a} and {b}.",
        ),
    ),
    (
        "program",
        lambda a, b, c: math.lcm(a, b),
        (
            "What is the smallest number that both {a} and {b} divide?",
            "Find the least common multiple of {a} and {b}.",
        ),
    ),
    (
        "program",
        lambda a, b, c: math.comb(b, c),
        (
            "In how many ways can {who} pick {c} of {b} different {things}?",
            "How many teams of {c} can be formed from {b} players?",
        ),
    ),
)


@lru_cache(maxsize=4)
def make_problems(world_seed: int = 0) -> dict[str, list[Task]]:
    rng = random.Random(f"problems {world_seed}")
    met: set[tuple[int, ...]] = set()
    splits: dict[str, list[Task]] = {split: [] for split in SIZES}
    for split, tasks in splits.items():
        while len(tasks) < SIZES[split]:
            form = len(tasks) % len(_FORMS)
            kind, solve, wordings = _FORMS[form]
            c = rng.randint(3, 9)
            # Multiples of c, so that shares come out whole and common factors are not 1.
            numbers = {"a": c * rng.randint(40, 110), "b": c * rng.randint(4, 12), "c": c}
            wording = rng.choice(wordings)
            shown = (form, *(n for name, n in numbers.items() if f"{{{name}}}" in wording))
            if form == len(_FORMS) - 1:  # Its few small numbers would soon run out.
                numbers["b"] = rng.randint(12, 99)
                shown = (form, numbers["b"], c)
            if shown not in met:
                met.add(shown)
                words = {"who": rng.choice(_NAMES), "things": rng.choice(_THINGS)}
                question, answer = wording.format(**numbers, **words), solve(*numbers.values())
                tasks.append(
                    Task(f"{split}-{len(tasks)}", question, (f"{answer:.0f}",), {"kind": kind})
                )
    return splits
