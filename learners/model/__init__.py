"""The planner's language model, and running it on trees of tokens."""
