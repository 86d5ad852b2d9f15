"""Learners. They reach an env through the Gymnasium API alone."""
