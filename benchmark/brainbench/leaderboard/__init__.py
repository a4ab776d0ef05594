"""Submissions, ranking and the static site."""
