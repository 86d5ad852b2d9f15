"""Worked examples for small planners.

Each has a question of its own. Shown whole episodes instead, a small model learns that a new
question always calls for a first step, and then repeats its first step for ever.
"""

from typing import Any

EXAMPLES: list[dict[str, Any]] = [
    {
        "question": "What is the area of Malta plus the area of Gozo?",
        "steps": [
            ("search", "What is the area of Malta?", "316"),
            ("search", "What is the area of Gozo?", "67"),
        ],
        "next": ("calculator", "316 + 67"),
    },
    {
        "question": "In what year was Lego's founder born?",
        "steps": [("search", "Who is the founder of Lego?", "Ole Kirk")],
        "next": ("search", "In what year was Ole Kirk born?"),
    },
    {
        "question": "In which city was Fargo's director born?",
        "steps": [],
        "next": ("search", "Who is the director of Fargo?"),
    },
    {
        "question": "What is the area of Elba added to the area of Capri?",
        "steps": [("search", "What is the area of Elba?", "224")],
        "next": ("search", "What is the area of Capri?"),
    },
    {
        "question": "What is the height of Etna minus 4?",
        "steps": [],
        "next": ("search", "What is the height of Etna?"),
    },
    {
        "question": "Where was the mayor of Bergen born?",
        "steps": [],
        "next": ("search", "Who is the mayor of Bergen?"),
    },
    {
        "question": "What is the population of Bled times 3?",
        "steps": [("search", "What is the population of Bled?", "4969")],
        "next": ("calculator", "4969 * 3"),
    },
    {
        "question": "Where was the director of Solaris born?",
        "steps": [("search", "Who is the director of Solaris?", "Andrei Tarkovsky")],
        "next": ("search", "Where was Andrei Tarkovsky born?"),
    },
]
