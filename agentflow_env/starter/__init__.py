"""The planner that ships with the package: a LoRA adapter for SmolLM2-135M-Instruct.

README.md, beside the weights, gives its data, licence and scores.
"""

from pathlib import Path

NAME = "starter"
ENV_ID = "AgentFlow-QA-v0"
FOLDER = Path(__file__).parent
