"""The env ids. Entry points are strings, so that importing the package loads nothing heavy."""

import gymnasium as gym

from agentflow_env.envs_registry.catalogue import BENCHMARKS


def _register(env_id: str, module: str, **kwargs: str) -> None:
    place = f"agentflow_env.envs_registry.{module}"
    gym.register(
        env_id, f"{place}:make_env", vector_entry_point=f"{place}:make_vector_env", kwargs=kwargs
    )


_register("AgentFlow-Search-v0", "search")
_register("AgentFlow-QA-v0", "qa")
_register("AgentFlow-Monolithic-v0", "monolithic")
_register("AgentFlow-Math-v0", "maths")
_register("AgentFlow-Mixed-v0", "mixed")
for _name, _benchmark in BENCHMARKS.items():
    _register(_benchmark.env_id, "benchmarks", benchmark=_name)
