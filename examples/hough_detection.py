"""Finds arrows of several sizes among other drawn shapes, and draws the detections beside the Hough image.

It needs the `plot` extra. Give it a file name to save the picture in place of showing it.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from gputrees import HoughForest

SHAPES = {  # whether a point is inside, with y and x from -1 to 1
    "arrow": lambda y, x: np.where(x < 0, abs(y) < 0.35, abs(y) < 1 - x),
    "cross": lambda y, x: (abs(y) < 0.35) | (abs(x) < 0.25),
    "diamond": lambda y, x: abs(y) + abs(x) < 1,
    "ring": lambda y, x: abs(np.hypot(y, x) - 0.8) < 0.2,
}
SCALES = 0.8, 1.0, 1.25, 1.5
CELL = 70
rng = np.random.default_rng(0)


def draw(scales):
    """Return a colour image with twelve shapes, and the boxes of its arrows."""
    image, boxes = np.full((3 * CELL, 4 * CELL, 3), 0.15), []
    for cell, name in enumerate(rng.permutation(3 * list(SHAPES))):
        height, width = (rng.choice(scales) * np.array([28, 40])).astype(int)
        top, left = CELL * np.array(divmod(cell, 4)) + rng.integers([CELL - height, CELL - width])
        inside = SHAPES[name](np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width))
        image[top : top + height, left : left + width][inside] = rng.uniform(0.4, 1, 3)
        if name == "arrow":
            boxes.append([top, left, height, width])
    return (image + rng.normal(0, 0.08, image.shape)).clip(0, 1), boxes


images, boxes = zip(*(draw([1.0]) for _ in range(10)), strict=True)
forest = HoughForest(n_estimators=5, n_patches=20_000, random_state=0).fit(images, boxes)

image, _ = draw(SCALES)
detections = forest.detect(image, scales=SCALES)
votes = np.max([forest.hough_image(image, scale) for scale in SCALES], axis=0)

figure, (seen, voted) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
seen.imshow(image)
for top, left, height, width, score in detections[detections[:, 4] > detections[0, 4] / 2]:
    seen.add_patch(plt.Rectangle((left - 0.5, top - 0.5), width, height, fill=False, color="white", linewidth=1.5))
    seen.text(left, top + height + 2, f"{score:.2f}", color="white", va="top")
seen.set(title="Detections with at least half of the best score", xticks=[], yticks=[])
figure.colorbar(voted.imshow(votes, cmap="magma"), label="score")
voted.set(title="Hough image, highest over the scales", xticks=[], yticks=[])
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1])
else:
    plt.show()
