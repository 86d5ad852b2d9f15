"""The code in the README and the manual.

`python`, `bash` and `toml` blocks are run, with a tiny model and a stand-in for served ones.
`sh` blocks need a GPU, a key or the network, so their flags are only parsed.
"""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from agentflow_env import cli
from agentflow_env.learners.flow_grpo import FlowGRPO
from agentflow_env.learners.loop import train

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|bash|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SMALL = {"groups": 1, "group_size": 2, "max_action_tokens": 2, "eval_limit": 1}


@pytest.fixture(scope="module")
def tiny(make_model):
    return make_model(max_position_embeddings=8192)


@pytest.fixture(scope="module")
def files(tmp_path_factory, tiny):
    """What the pages take the reader to have."""
    import openpyxl

    with chdir(folder := tmp_path_factory.mktemp("reader")):
        train(FlowGRPO(model=tiny, steps=1, run_dir=Path("runs/YOUR_RUN"), **SMALL))
        book = openpyxl.Workbook()
        for row in [("Question", "Answer"), *((f"Who wrote book {i}?", "Ada") for i in range(9))]:
            book.active.append(row)
        book.save("questions.xlsx")
        Path("documents").mkdir()
        Path("documents/books.txt").write_text("Ada wrote every book.")
        Path("examples").symlink_to(ROOT / "examples")
    return folder


def commands(block):
    """The arguments of `agentflow` that each line stands for."""
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(line.removeprefix("./run "), comments=True)
        script = next((word for word in words if re.fullmatch(r"\w+/\w+\.(py|sh)", word)), "")
        assert not script or (ROOT / script).exists(), line
        if words[:1] == ["agentflow"]:
            yield words[1:]
        elif script.startswith("learners/"):
            yield ["train", Path(script).stem, *words[words.index(script) + 1 :]]


def small(words, tiny):
    if words[0] == "train" and "--resume" in words:
        return ["--steps", 2]
    if words[0] == "train":
        flags = [f"--{name}={value}" for name, value in SMALL.items()]
        model = [] if "starter" in words else ["--model", tiny]
        return [*flags, "--steps", 1, *model]
    return {"eval": ["--limit", 1], "view": ["--no-open"]}.get(words[0], [])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_code_of_a_page_runs(page, files, tiny, model_server, command, monkeypatch, tmp_path):
    shutil.copytree(files, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model_server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("DISPLAY", "")
    text = page.read_text().replace("http://localhost:8000", model_server.url)
    text = text.replace("HuggingFaceTB/SmolLM2-360M-Instruct", model_server.name)
    variables = {}
    for kind, block in BLOCK.findall(text):
        if kind == "python":
            exec(block, variables)
        elif kind == "toml":
            Path("page.toml").write_text(block)
            assert command("tool", "calculator", "1", "--config", "page.toml")[1] is None
        for words in commands(block) if kind in ("bash", "sh") else ():
            with monkeypatch.context() as patch:
                if kind == "sh":
                    patch.setattr("agentflow_env.learners.command.train", lambda algorithm: None)
                    patch.setattr(cli.load(words[0]), "run", lambda self: None, raising=False)
                    patch.chdir(ROOT)
                assert command(*words, *small(words, tiny))[1] is None, words
