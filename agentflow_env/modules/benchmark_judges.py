"""The benchmarks' own rules for an answer."""

import ast
import re
import string
from collections import Counter
from fractions import Fraction

from agentflow_env.modules.judge import strict_judge
from agentflow_env.tasks import Task

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def exact_judge(task: Task, answer: str) -> float:
    """HotpotQA's exact match: equal but for case, ASCII punctuation, articles and spacing."""
    return float(bool(answer.strip()) and any(_words(answer) == _words(g) for g in task.answers))


def f1_judge(task: Task, answer: str) -> float:
    """HotpotQA's F1 over words, in which yes, no and noanswer get no partial credit."""
    return max((_f1(_words(answer), _words(gold)) for gold in task.answers), default=0.0)


def _words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(ours: list[str], gold: list[str]) -> float:
    closed = (["yes"], ["no"], ["noanswer"])
    if ours != gold and (ours in closed or gold in closed):
        return 0.0
    common = (Counter(ours) & Counter(gold)).total()
    return common and 2 * common / (len(ours) + len(gold))


def gaia_judge(task: Task, answer: str) -> float:
    """GAIA's rules: the gold answer's form decides between a number, a list and a text."""

    def same(ours: str, gold: str, in_list: bool = False) -> bool:
        if (number := _number(gold)) is not None:
            return _number(re.sub("[$%,]", "", ours)) == number
        if re.search("[,;]", gold):
            ours_each, gold_each = re.split("[,;]", ours), re.split("[,;]", gold)
            pairs = zip(ours_each, gold_each, strict=False)
            return len(ours_each) == len(gold_each) and all(same(*pair, True) for pair in pairs)
        table = {} if in_list else _NO_PUNCTUATION
        return len({"".join(text.lower().split()).translate(table) for text in (ours, gold)}) == 1

    return float(bool(answer.strip()) and any(same(answer, gold) for gold in task.answers))


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def choice_judge(task: Task, answer: str) -> float:
    """1 if the answer names the right option, and no other, by its letter or its text."""
    options = task.choices or _lettered_lines(task.question)
    if not options:
        return strict_judge(task, answer)
    # Gold answers are texts here, unless the options were found only in the question.
    right = {options.index(g) if g in options else _chosen(options, g) for g in task.answers}
    chosen = _chosen(options, answer)
    return float(chosen is not None and chosen in right)


def _lettered_lines(question: str) -> tuple[str, ...]:
    found = dict(re.findall(r"^\(?([A-Z])[.):]\s+(.*\S)", question, re.MULTILINE))
    return tuple(found.values()) if string.ascii_uppercase.startswith("".join(found)) else ()


def _chosen(options: tuple[str, ...], answer: str) -> int | None:
    if answer.strip() in options and len(answer.strip()) > 1:
        return options.index(answer.strip())
    text = re.sub(r"\*\*|</?answer>|`", "", answer[:5_000])
    for _ in range(2):
        text = re.sub(r"\\(?:boxed|text|textbf)\{([^{}]*)\}", r"\1", text)
    lead = r"(?i)\A(?:the )?(?:correct |final )?(?:answer|option|choice)\b(?: is)?:? *(?:option )?"
    text = re.sub(lead, "", text.strip())
    before = r"\$?[(\[]?(?P<letter>[A-Za-z])(?:[)\].:$]+|\Z| -| )\s*(?P<rest>.*)"
    for layout in (before, r"(?P<rest>.*) \((?P<letter>[A-Z])\)\.?"):
        if labelled := re.fullmatch(layout, text, re.DOTALL):
            letter, rest = ord(labelled["letter"].upper()) - ord("A"), labelled["rest"]
            # A letter with another option's text, or with further letters, is no one choice.
            if letter < len(options) and (
                not rest or _by_text(options[letter : letter + 1], rest) == 0
            ):
                return letter
            if labelled[0][1:2] in ".):" and _by_text(options, rest) is not None:
                return None
    return _by_text(options, text)


def _by_text(options: tuple[str, ...], text: str) -> int | None:
    if text in options:
        return options.index(text)
    same = [i for i, option in enumerate(options) if strict_judge(Task("", "", (option,)), text)]
    return same[0] if len({options[i] for i in same}) == 1 else None


def game24_judge(task: Task, answer: str) -> float:
    """1 for any expression of + - * / that uses each number once and is exactly 24."""
    numbers = task.extra.get("numbers") or _numbers_in(task.question)
    text = re.sub(r"\\(?:left|right|[()\[\],])|[$`]|\\boxed|\A\s*\*\*|\*\*\W?\Z", "", answer[:500])
    for spelling, sign in ((r"\\times|\\cdot|[×x·]", "*"), (r"\\div|÷", "/"), ("[−\u2013]", "-")):
        text = re.sub(spelling, sign, text)
    while (plain := re.sub(r"\\d?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)) != text:
        text = plain
    text = re.sub(r"\A\s*24\s*=|=\s*24\s*(?=[\s.)]*\Z)", "", text.translate(_ROUND)).strip(" \n.")
    text = re.sub(r"(?<=[\d)]) *(?=\()", "*", text)  # As in 4(1 + 5).
    used: list[int] = []
    try:
        value = _value(ast.parse(text, mode="eval").body, used)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError):
        return 0.0
    return float(value == 24 and sorted(used) == sorted(numbers))


_ROUND = str.maketrans("[]{}", "()()")


def _numbers_in(question: str) -> list[int]:
    run = re.search(r"\d+(?:(?:,? and |[, ]+)\d+){3}", question)
    if not run:
        raise ValueError("the task has no four numbers: give them in a column `numbers`")
    return [int(number) for number in re.findall(r"\d+", run[0])]


def _value(node: ast.expr, used: list[int]) -> Fraction:
    match node:
        case ast.Constant(value=int() as number) if not isinstance(number, bool):
            used.append(number)
            return Fraction(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, used)
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            return _value(left, used) + _value(right, used) * (
                1 if isinstance(sign, ast.Add) else -1
            )
        case ast.BinOp(left, ast.Mult(), right):
            return _value(left, used) * _value(right, used)
        case ast.BinOp(left, ast.Div(), right):
            return _value(left, used) / _value(right, used)
    raise ValueError("not one of the four operations")
