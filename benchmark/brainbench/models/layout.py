"""Which files of a saved model matter."""

from fnmatch import fnmatch

SETTING_PATTERNS = ("*.json", "*.txt", "*.model", "*.spm", "*.tiktoken", "*.codes", "*.py")
_WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")


def weight_files(names: list[str]) -> list[str]:
    """The files that transformers will load: safetensors where there are any."""
    matches = ([name for name in names if fnmatch(name, p)] for p in _WEIGHT_PATTERNS)
    return next(filter(None, matches), [])
