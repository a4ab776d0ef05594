"""Hugging Face models to word features and likelihoods. Knows nothing of brains."""
