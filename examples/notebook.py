"""A survey from Python, step by step. It needs pandas. Jupyter and VS Code run each `# %%` as a cell.

python examples/notebook.py FOLDER_FOR_THE_RESULTS
"""

# %% Analyse the recordings. The site table may be a DataFrame.
import sys
from pathlib import Path

import pandas as pd

import birdid

examples = Path(__file__).parent
results = Path(sys.argv[1] if len(sys.argv) > 1 else "example-results")
sites = pd.DataFrame(
    {"site": ["Tambopata"], "folder": ["examples"], "latitude": [-12.8], "longitude": [-69.3]}
)
sites["habitat"] = "floodplain"
birdid.predict(
    examples, model="birdid-mini", sites=sites, date=pd.Timestamp("2026-05-03 05:30"), output=results
).close()

# %% Open the results, and look at the detections.
survey = birdid.open(results, reviewer="Example")
detections = pd.DataFrame(survey.table())
print(detections[["start_s", "common_name", "confidence", "start_time"]])

# %% Confirm the best one. Every table follows.
best = detections.loc[detections["confidence"].idxmax()]
survey.label(best["file"], best["start_s"], best["end_s"], best["scientific_name"], "right")
print(pd.DataFrame(survey.species_by_site())[["site", "common_name", "status", "detections"]])

# %% A detection history for each species.
occupancy = pd.DataFrame(survey.occupancy("day", evidence="confirmed"))
print(occupancy.pivot(index=["site", "common_name"], columns="date", values="detected"))

# %% Find more sounds like it, and take the embeddings for an analysis of your own.
print(pd.DataFrame(survey.search(best, top=3))[["start_s", "similarity"]])
windows, vectors = survey.embeddings()
print(len(windows), "windows of", vectors.shape[1], "numbers")

# %% Hand the confirmed records on.
print(survey.export("dwca", results / "birds.zip").path)
survey.close()
