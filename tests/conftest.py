import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m['role'][0] }}:{{ m['content'] }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>a:{% endif %}"
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data samples in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    """Saves a tiny chat model with random weights, dropout and two end tokens."""
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    def make(architecture="llama", **overrides):
        letters = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ab"]
        vocabulary = {token: i for i, token in enumerate(letters)}
        core = Tokenizer(models.BPE(vocabulary, merges=[("a", "b")]))
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder = decoders.ByteLevel()
        core.add_special_tokens(["<|start|>", "<|end|>", "<|stop|>"])
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=core, eos_token="<|end|>", pad_token="<|end|>", chat_template=TEMPLATE
        )
        shape = {
            "vocab_size": len(tokenizer),
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "max_position_embeddings": 2048,
            "attention_dropout": 0.5,
            "initializer_range": 0.2,
            "bos_token_id": None,
            "eos_token_id": tokenizer.convert_tokens_to_ids("<|stop|>"),
        }
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(architecture, **shape | overrides)
        model = transformers.AutoModelForCausalLM.from_config(config)
        model.generation_config.update(do_sample=True, top_k=2, top_p=0.3, repetition_penalty=3.0)
        folder = tmp_path_factory.mktemp(architecture)
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def tiny(make_model):
    return make_model()


@pytest.fixture(scope="session")
def smol():
    return SMOL


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def python(tmp_path):
    """Runs Python in a scratch folder, as a user would."""

    def run(*args, cwd=tmp_path):
        command = [sys.executable, *map(str, args)]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)

    return run


@pytest.fixture
def jsonl(tmp_path):
    def write(name, rows):
        path = tmp_path / name
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write
