"""Result records and their statistics. Imports no torch."""
