"""Brain-Score Language's Tuckute2024-ridge, on given sentences. Runs in that package's environment.

Arguments: a JSON file of sentences and their responses, a GPT-2 folder, and blocks to record.
"""

import json
import sys
from pathlib import Path

from brainscore_core.supported_data_standards.brainio.assemblies import NeuroidAssembly
from brainscore_language.benchmarks.tuckute2024 import benchmark
from brainscore_language.model_helpers.huggingface import HuggingfaceSubject

path, model, *blocks = sys.argv[1:]
text, responses = json.loads(Path(path).read_text())
units = range(len(responses[0]))
coordinates = {
    "stimulus_id": ("presentation", range(len(text))),
    "stimulus": ("presentation", text),
    "neuroid_id": ("neuroid", units),
    "roi": ("neuroid", [f"unit {unit}" for unit in units]),
}
# In place of its download of the same study's data.
benchmark.load_dataset = lambda _: NeuroidAssembly(
    responses, coords=coordinates, dims=("presentation", "neuroid")
)
layers = [f"transformer.h.{block}" for block in blocks]
subject = HuggingfaceSubject(model, {HuggingfaceSubject.RecordingTarget.language_system: layers})
print(float(benchmark.Tuckute2024_ridge()(subject)))
