"""What is measured: alignment, controls, contrasts, perplexity, GLUE and CLUE."""
