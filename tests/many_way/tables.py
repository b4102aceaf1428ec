import numpy as np
import pandas as pd


def noisy_frame(rows, seed):
    """Numbers and categories with gaps, and a level and a class that are declared but have no rows."""
    random = np.random.RandomState(seed)  # its stream never changes
    frame = pd.DataFrame({"size": random.normal(size=rows).round(2), "count": 1.0 * random.poisson(3, rows)})
    colour, shape = random.randint(5, size=rows), random.randint(3, size=rows)
    signal = frame["size"] * (shape - 1) + colour % 2 + (frame["count"] > 3) + random.normal(size=rows) / 2
    frame["colour"] = pd.Categorical.from_codes(colour, ["red", "green", "blue", "grey", "pink", "unused"])
    frame["shape"] = pd.Categorical.from_codes(shape, ["square", "round", "flat"])
    frame = frame.mask(random.rand(*frame.shape) < [0.1, 0.0, 0.15, 0.05])
    return frame.assign(
        target=pd.Categorical.from_codes(np.digitize(signal, [0.3, 1.3]), ["low", "mid", "high", "none"])
    )


def frame_of(names, text):
    return pd.DataFrame([row.split() for row in text.split(";")], columns=names.split())


# Quinlan (1986), "Induction of Decision Trees".
WEATHER = frame_of(
    "outlook temperature humidity windy target",
    "sunny hot high F no; sunny hot high T no; overcast hot high F yes; rain mild high F yes; rain cool normal F yes;"
    "rain cool normal T no; overcast cool normal T yes; sunny mild high F no; sunny cool normal F yes;"
    "rain mild normal F yes; sunny mild normal T yes; overcast mild high T yes; overcast hot normal F yes;"
    "rain mild high T no",
)


def split(frame):
    return frame.drop(columns="target"), frame["target"]
