"""The env ids. Entry points are strings, so that importing the package loads nothing heavy."""

import gymnasium as gym

gym.register(
    "AgentFlow-Search-v0",
    entry_point="agentflow_env.envs_registry.search:make_env",
    vector_entry_point="agentflow_env.envs_registry.search:make_vector_env",
)
