import pytest

from agentflow_env import InputError
from agentflow_env.tools import make_search
from agentflow_env.tools.index import Index, Passage, load_corpus

CORPUS = [
    {"title": "Solaris", "text": "Solaris is a 1972 film directed by Andrei Tarkovsky."},
    {"contents": '"Andrei Tarkovsky"\nHe was born in Zavrazhye and died in Paris.'},
    "Lima is the capital of Peru.",
]


def test_search_gives_a_short_answer_or_nothing():
    search = make_search(CORPUS)
    assert search("Who directed Solaris?") == "Andrei Tarkovsky"
    assert search("Where did Andrei Tarkovsky die?") == "Paris"
    assert search("What is the capital of Peru?") == "Lima"
    assert search("What is the population of Solaris?") == ""
    assert search("zebra") == search("?") == ""


def test_the_end_of_a_long_document_is_found():
    text = "The weather was mild. " * 500 + "The treasure is buried in Oslo."
    assert make_search([{"title": "Diary", "text": text}])("Where is the treasure?") == "Oslo"


def test_a_document_named_in_the_query_beats_its_lookalike():
    index = Index(
        [
            Passage("New Rosox", "4415 people live in New Rosox."),
            Passage("Rosox", "Rosox has a population of 7960."),
            *(Passage(f"Town{i}", f"{i} people live here.") for i in range(5)),
        ]
    )
    assert index.top("How many people live in Rosox?", 1)[0][0].title == "Rosox"


@pytest.mark.parametrize("rows", [[], [{"title": "t"}], [{"text": " "}], [3]])
def test_a_corpus_without_text_is_refused(rows):
    with pytest.raises(InputError, match="`text` or `contents`"):
        load_corpus(rows)


def test_real_wikipedia_paragraphs(data):
    search = make_search(data / "2wiki" / "corpus.jsonl.gz")
    assert search("Who is the director of film Amar Sangi?") == "Sujit Guha"
    assert search("When was Sujit Guha born?") == "23 July 1950"
