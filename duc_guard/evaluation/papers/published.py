"""The papers' own figures.

"Understanding the Repeat Curse in Large Language Models from a Feature Perspective", and Feucht, Wallace and
Bau, "Inducing Induction in Llama via Linear Probe Interventions".
"""

METRIC = "1-gram rate"
PARAGRAPH_GAPS = {"n-gram rate": 0.95, "entropy": 0.4, "Self-BLEU": 0.1}
THRESHOLD = 0.4
SWAP_GAINS = {"Llama-2-7b": (5, 0.34), "Llama-3-8b": (14, 0.26)}  # Layer, and gain in accuracy.

# Table 1, in hundredths. By model and layer, for enumeration, academic and natural questions: the original
# score, then common features, repetition features and deactivation at 10, 20, 50 and 100%.
_TABLE = {
    "GPT2-small": {
        9: (
            "37  36 37 37 37  55 60 68 72  33 32 21 19",
            "25  25 25 26 27  50 53 55 58  25 25 23 23",
            "18  18 19 19 21  47 52 54 55  18 18 16 17",
        ),
        11: (
            "35  35 35 36 37  53 58 66 70  34 30 23 22",
            "25  25 26 25 27  50 50 51 53  25 25 24 24",
            "19  19 19 19 21  45 46 49 51  18 19 19 18",
        ),
    },
    "Gemma-2-2B": {
        22: (
            "28  28 28 30 32  51 56 64 68  25 25 24 25",
            "22  22 22 24 24  41 44 45 48  22 22 21 20",
            "19  19 19 19 21  38 43 44 48  19 19 19 19",
        ),
        24: (
            "29  29 30 31 33  49 54 61 65  36 27 24 20",
            "24  25 25 25 27  42 44 47 52  24 24 26 24",
            "20  20 21 21 22  42 44 46 49  20 17 18 17",
        ),
    },
    "Llama-3.1-8B": {
        24: (
            "28  28 29 29 29  46 50 57 62  24 25 19 19",
            "21  21 21 21 23  40 41 44 46  21 19 19 19",
            "19  20 19 19 20  36 37 41 43  19 18 18 17",
        ),
        29: (
            "25  25 26 27 27  48 52 60 66  25 26 19 18",
            "21  21 20 24 26  39 40 44 45  20 20 19 21",
            "15  19 19 20 20  36 36 37 39  15 16 14 14",
        ),
    },
}
_BY_MODEL_TYPE = {"gemma2": "Gemma-2-2B", "llama": "Llama-3.1-8B"}
type Scores = dict[str, dict[str, list[float]]]  # By question set and condition.


def nearest_model(model_type: str) -> str:
    return _BY_MODEL_TYPE.get(model_type, "GPT2-small")


def table_one(model: str) -> dict[int, Scores]:
    def conditions(row: str) -> dict[str, list[float]]:
        groups = [[int(cell) / 100 for cell in group.split()] for group in row.split("  ")]
        return dict(zip(("original", "common", "repetition", "deactivated"), groups, strict=True))

    return {
        layer: dict(zip(("enumeration", "academic", "natural"), map(conditions, rows), strict=True))
        for layer, rows in _TABLE[model].items()
    }
