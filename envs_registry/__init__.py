"""The env ids. Entry points are strings, so that importing the package loads nothing heavy."""

import gymnasium as gym

for _name, _module in {"Search": "search", "Math": "maths", "Mixed": "mixed"}.items():
    gym.register(
        f"AgentFlow-{_name}-v0",
        entry_point=f"agentflow_env.envs_registry.{_module}:make_env",
        vector_entry_point=f"agentflow_env.envs_registry.{_module}:make_vector_env",
    )
