"""Samplers: token ids and seeds in, ids and their log-probabilities out."""
