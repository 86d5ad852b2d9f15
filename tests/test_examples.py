from pathlib import Path

import pytest

EXPECTED = {
    "custom_planner.py": "reward 1.0",
    "custom_tool.py": "Reward: 1.0",
    "own_data.py": "Reward: 1.0",
    "use_trained_planner.py": "Step 1 gave search",
}


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("examples/*.py")), ids=lambda path: path.name
)
def test_every_example_runs(python, path):
    done = python(path)
    assert done.returncode == 0, done.stderr
    assert EXPECTED[path.name] in done.stdout
