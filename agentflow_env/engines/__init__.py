"""Engines: the language models behind modules, tools and served planners."""
